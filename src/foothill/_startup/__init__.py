"""Turns the device on: sets the environment, and registers `npu` with PyTorch."""
