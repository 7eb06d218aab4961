"""PyTorch's ring attention, by one name and one signature on every version."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable
from typing import Any

import torch

from foothill._compat import versions

_SEQUENCE_DIM = 2


def is_on() -> bool:
    """Whether context parallel is on. PyTorch then gives DTensor its own handlers for attention."""
    handlers = torch.distributed.tensor.DTensor._op_dispatcher._custom_op_handlers
    return torch.ops.aten._scaled_dot_product_flash_attention.default in handlers


def ring_attention(mesh: Any, step: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Passes key and value around a mesh of one dimension, and merges what each `step` gives."""
    return _call("_templated_ring_attention", mesh, step, *args, **kwargs)


def ring_attention_backward(mesh: Any, step: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """The gradients of `ring_attention`, from those that each `step` gives."""
    return _call("_templated_ring_attention_backward", mesh, step, *args, **kwargs)


def _call(name: str, mesh: Any, *args: Any, **kwargs: Any) -> Any:
    module = "_context_parallel._attention" if versions.installed() >= (2, 10) else "_attention"
    ring = getattr(importlib.import_module(f"torch.distributed.tensor.experimental.{module}"), name)
    takes_mesh = "mesh" in inspect.signature(ring).parameters
    return ring(mesh if takes_mesh else mesh.get_group(), _SEQUENCE_DIM, *args, **kwargs)
