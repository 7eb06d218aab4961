"""Moves PyTorch's sample inputs to a device, and compares results with the CPU's."""

from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_map

from foothill.suite.settings import Settings

SETTINGS = Settings.current()
DEVICE = SETTINGS.device
# The module with the device's `manual_seed` and `get_rng_state`.
_GENERATORS: Any = torch if DEVICE == "cpu" else getattr(torch, DEVICE, torch)


def is_dense(value: Any) -> bool:
    """Whether no tensor in `value` is sparse, quantized or nested."""
    return all(
        leaf.layout == torch.strided and not leaf.is_quantized and not leaf.is_nested
        for leaf in tensors(value)
    )


def tensors(value: Any) -> list[torch.Tensor]:
    """The tensors in a nested value."""
    return [leaf for leaf in tree_flatten(value)[0] if isinstance(leaf, torch.Tensor)]


def moved(value: Any, device: str) -> Any:
    """A deep copy on `device` that keeps strides, offsets, lazy bits and shared storages."""
    storages: dict[int, Any] = {}
    copies: dict[int, torch.Tensor] = {}

    def move(leaf: Any) -> Any:
        if isinstance(leaf, str | torch.device) and str(leaf) == "cpu":
            return device
        if not isinstance(leaf, torch.Tensor):
            return leaf
        if id(leaf) not in copies:
            source = leaf.untyped_storage()
            if source._cdata not in storages:
                storage = torch.UntypedStorage(source.nbytes(), device=device)
                storages[source._cdata] = storage.copy_(source)
            copy = torch.empty(0, dtype=leaf.dtype, device=device)
            copy.set_(storages[source._cdata], leaf.storage_offset(), leaf.shape, leaf.stride())
            torch._C._set_conj(copy, leaf.is_conj())
            torch._C._set_neg(copy, leaf.is_neg())
            copies[id(leaf)] = copy.requires_grad_(leaf.requires_grad)
        return copies[id(leaf)]

    def move_unless_size(item: Any) -> Any:
        return item if isinstance(item, torch.Size) else move(item)

    return tree_map(move_unless_size, value, is_leaf=lambda item: isinstance(item, torch.Size))


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    plain = tensor.detach().cpu().resolve_conj().resolve_neg()
    return torch.empty(plain.shape, dtype=plain.dtype).copy_(plain).reshape(-1).view(torch.uint8)


def assert_same(actual: Any, expected: Any, values: Any) -> None:
    """Compares a device's results with the CPU's.

    `values` is "bits", "close" (PyTorch's tolerance for the dtype), a dict of tolerances, or
    None to compare shapes and dtypes alone.
    """
    actual, expected = tree_flatten(actual)[0], tree_flatten(expected)[0]
    for ours, theirs in zip(actual, expected, strict=True):
        if not isinstance(theirs, torch.Tensor):
            assert values is None or repr(ours) == repr(theirs)
            continue
        assert ours.device.type == DEVICE
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert ours.requires_grad == theirs.requires_grad
        if values == "bits":
            assert ours.stride() == theirs.stride() or ours.numel() <= 1
            assert torch.equal(_bits(ours), _bits(theirs)), f"{ours} != {theirs}"
        elif values is not None:
            tolerances = {} if values == "close" else values
            torch.testing.assert_close(ours.cpu(), theirs, equal_nan=True, **tolerances)


def gradients(outputs: Any, inputs: Any) -> Any:
    """The outputs' gradients for the inputs that need them, from the same cotangents anywhere."""
    outputs = [output for output in tensors(outputs) if output.requires_grad]
    inputs = [leaf for leaf in tensors(inputs) if leaf.requires_grad]
    if not outputs or not inputs:
        return []
    generator = torch.Generator().manual_seed(0)
    cotangents = [
        torch.randn(output.shape, generator=generator).to(output.dtype).to(output.device)
        for output in outputs
    ]
    return torch.autograd.grad(outputs, inputs, cotangents, allow_unused=True)


def seed() -> None:
    """Seeds the device's generator, for `drew_random_numbers`."""
    _GENERATORS.manual_seed(0)


def drew_random_numbers() -> bool:
    """Whether the device's generator was used since `seed`, or the op's wrapper, seeded it."""
    state = _GENERATORS.get_rng_state()
    _GENERATORS.manual_seed(getattr(_GENERATORS, "initial_seed", int)())
    return not torch.equal(state, _GENERATORS.get_rng_state())
