"""The check for a card's silent faults. The emulator has none, and recent cards ignore these."""

from __future__ import annotations

import torch


def register_asd_hook(x: torch.Tensor | None, weight: torch.Tensor | None) -> None:
    """Has no effect."""


def set_asd_loss_scale(loss_scale: float = 1.0) -> None:
    """Has no effect."""
