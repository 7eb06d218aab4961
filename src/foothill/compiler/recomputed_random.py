"""Random ops in a checkpoint, which backward runs again from the forward pass's random state.

AOTAutograd wraps them in two operators that know only PyTorch's own devices.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch._prims import rng_prims

from foothill import npu
from foothill.compiler.replay import devices_of


def _run_and_save(card: int, op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return npu.get_rng_state(card), op(*args, **kwargs)


def _run_with(
    card: int, state: torch.Tensor, op: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    current = npu.get_rng_state(card)
    npu.set_rng_state(state, card)
    try:
        return op(*args, **kwargs)
    finally:
        npu.set_rng_state(current, card)


_NPU_VERSIONS: dict[Any, Callable[..., Any]] = {
    rng_prims.run_and_save_rng_state: _run_and_save,
    rng_prims.run_with_rng_state: _run_with,
}


def adapt(module: torch.fx.GraphModule) -> bool:
    """Replaces those operators with npu's, and returns whether there were any.

    Such a graph cannot be replayed, since they work on the host.
    """
    found = False
    for node in module.graph.nodes:
        if node.target in _NPU_VERSIONS:
            devices = devices_of([node, *node.all_input_nodes, *node.users])
            cards = [device.index for device in devices if device.type == "npu"]
            if cards:
                node.target, node.args = _NPU_VERSIONS[node.target], (cards[0], *node.args)
                found = True
    if found:
        module.recompile()
    return found
