"""Where npu does not give the CPU's bits, and why."""

# The op must fail, or the entry goes.
FAILING_OPS = {}

# PyTorch itself takes another path on an accelerator. Compared within a tolerance.
OTHER_PATH_OPS = {}

OTHER_PATH_MODULES = {}
