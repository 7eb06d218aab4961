"""The base class of DTensor tests."""

from __future__ import annotations

from torch.testing._internal.distributed._tensor.common_dtensor import DTensorTestBase

from foothill.testing import npu

__all__ = ["NPUDTensorTestBase"]

_DEFAULT_WORLD_SIZE = 4


class NPUDTensorTestBase(DTensorTestBase):
    """PyTorch's base class for DTensor tests, on npu."""

    @property
    def device_type(self) -> str:
        """The device of the tests' meshes."""
        return "npu"

    @property
    def world_size(self) -> int:
        """One rank a card, up to four. With one card it is four, so that tests skip."""
        cards: int = npu.device_count()
        return cards if 1 < cards < _DEFAULT_WORLD_SIZE else _DEFAULT_WORLD_SIZE
