"""`foothill suite`: PyTorch's own tests against a device, with no patches.

It knows devices by name only. torch is imported by workers alone, never by the runner.
"""
