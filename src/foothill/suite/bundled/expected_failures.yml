# On the emulator. A listed case must fail, or its line goes.
test/test_ops.py::*[to_sparse]: to_sparse is refused
