from torch_npu import __version__ as __version__

# The commit of Ascend/pytorch that Foothill follows.
git_version = "9e73e708ab93"
