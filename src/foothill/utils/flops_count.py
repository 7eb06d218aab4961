"""Counting the arithmetic of products, convolutions and attention on the cards.

Source: Ascend/pytorch, torch_npu/csrc/flopcount/FlopCounter.cpp.
"""

from __future__ import annotations

import itertools
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

_PRODUCTS = ("mm", "addmm", "bmm", "baddbmm", "convolution", "convolution_backward")
# By op, how many of its products have the size of the one that gives the scores, or of the other.
_ATTENTION = {
    "npu_fusion_attention": 1,
    "npu_fusion_attention_v3": 1,
    "npu_fusion_attention_grad": 2,
    "npu_fusion_attention_grad_v3": 2,
}


class _Counting(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.is_on = self.is_paused = False
        self.recorded = self.traversed = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if any(
            isinstance(each, torch.Tensor) and each.device.type == "npu"
            for each in tree_leaves(result)
        ):
            count = _count(func, args, kwargs or {}, result)
            self.traversed += count
            self.recorded += 0 if self.is_paused else count
        return result


_counting = _Counting()


class FlopsCounter:
    """Counts on the thread that starts it, backward included. All instances share one count."""

    def start(self) -> None:
        """Starts to count."""
        if not _counting.is_on:
            _counting.is_on = True
            _counting.__enter__()  # type: ignore[no-untyped-call]

    def stop(self) -> None:
        """Stops, and sets the counts to zero."""
        if _counting.is_on:
            _counting.__exit__(None, None, None)  # type: ignore[no-untyped-call]
        _counting.is_on = _counting.is_paused = False
        _counting.recorded = _counting.traversed = 0

    def pause(self) -> None:
        """Leaves what follows out of the first count, as one does for recomputation."""
        _counting.is_paused = True

    def resume(self) -> None:
        """Ends a pause."""
        _counting.is_paused = False

    def get_flops(self) -> list[int]:
        """The count without the pauses, and the count with them."""
        return [_counting.recorded, _counting.traversed]


def _count(op: Any, args: Any, kwargs: dict[str, Any], result: Any) -> int:
    name = op.overloadpacket.__name__
    if op.namespace == "aten" and name in _PRODUCTS:
        return int(flop_registry[op.overloadpacket](*args, **kwargs, out_val=result))
    if op.namespace != "npu":
        return 0
    given = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs
    if name == "npu_all_gather_base_mm":
        return int(2 * result[0].numel() * given["x2"].size(0))
    if name == "npu_mm_reduce_scatter_base":
        return int(2 * given["self"].numel() * given["x2"].size(1))
    return _ATTENTION[name] * _of_attention(given) if name in _ATTENTION else 0


def _of_attention(given: dict[str, Any]) -> int:
    """The two products of the forward op, masked or not. Here the vendor counts no additions."""
    query, key, value = given["query"], given["key"], given["value"]
    layout = given["input_layout"].upper()
    if layout == "TND":
        ends = ([0, *map(int, given[f"actual_seq_{side}len"])] for side in ("q", "kv"))
        lengths = ([max(0, b - a) for a, b in itertools.pairwise(each)] for each in ends)
        scores = sum(queries * keys for queries, keys in zip(*lengths, strict=True))
    else:
        tokens = layout.index("S")
        scores = query.size(layout.index("B")) * query.size(tokens) * key.size(tokens)
    of_all_heads = query.size(-1) * (1 if "H" in layout else given["head_num"])
    return int(scores * (of_all_heads + of_all_heads * value.size(-1) // key.size(-1)))
