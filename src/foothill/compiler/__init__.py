"""torch.compile on npu. Nothing here is imported before Dynamo or Inductor is."""
