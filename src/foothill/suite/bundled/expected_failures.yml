# On the emulator. A listed case must fail, or its line goes.
test/test_ops.py::*[to_sparse]: sparse tensors are refused
test/test_ops.py::test_a_replay_gives_what_eager_gives[*native_batch_norm*]: >-
  in eval, the saved statistics that nothing reads are empty in eager mode, and not in a capture
