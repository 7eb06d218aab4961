"""PyTorch's OpInfo, ModuleInfo and OptimizerInfo databases, on the device against the CPU."""
