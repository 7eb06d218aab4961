# On the emulator. A listed case must fail, or its line goes.
test/test_ops.py::test_matches_the_cpu[to_sparse]: sparse tensors are refused
