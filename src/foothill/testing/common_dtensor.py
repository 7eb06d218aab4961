"""The base class of DTensor tests."""

from __future__ import annotations

from torch.testing._internal.distributed._tensor.common_dtensor import DTensorTestBase

from foothill.testing import npu

__all__ = ["NPUDTensorTestBase"]

_USUAL_WORLD = 4


class NPUDTensorTestBase(DTensorTestBase):
    @property
    def device_type(self) -> str:
        return "npu"

    @property
    def world_size(self) -> int:
        """With one card it stays at four, so that the test is skipped for want of cards."""
        cards: int = npu.device_count()
        return cards if 1 < cards < _USUAL_WORLD else _USUAL_WORLD
