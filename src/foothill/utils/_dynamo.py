"""The vendor's hook for Dynamo, which a program may call itself."""

import importlib


def _dynamo_register_interface_for_device() -> None:
    """Foothill registers the device's interface as soon as Dynamo is imported."""
    importlib.import_module("torch._dynamo")
