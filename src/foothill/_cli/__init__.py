"""The `foothill` and `npu-smi` commands."""
