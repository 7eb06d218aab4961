"""`python -m foothill.suite.worker.probe DEVICE` computes on each card, and says what they are."""

from __future__ import annotations

import importlib
import json
import sys
from typing import Any

import torch


def main(device: str) -> None:
    """Prints the chip and the number of cards, or raises if a card does not work."""
    if device == "npu" and not hasattr(torch, "npu"):
        importlib.import_module("torch_npu")
    module: Any = getattr(torch, torch.device(device).type, None)
    count = module.device_count() if hasattr(module, "device_count") else 1
    if count == 0:
        raise RuntimeError("no card is visible")
    for index in range(count):
        total = torch.ones(4, device=torch.device(device, index)).sum()
        if not total.is_meta and total.item() != 4:
            raise RuntimeError(f"four ones add up to {total.item()} on card {index}")
    chip = module.get_device_name(0) if hasattr(module, "get_device_name") else device
    print("\ncards:", json.dumps([chip, count]))


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except Exception as error:
        sys.exit(" ".join(f"{type(error).__name__}: {error}".split()))
