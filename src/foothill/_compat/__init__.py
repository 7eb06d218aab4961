"""Adapts PyTorch's Python code to the device, and keeps the registry of those patches."""
