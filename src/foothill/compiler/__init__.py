"""torch.compile on npu. Only `patches` and `guard` are imported before Dynamo or Inductor is."""
