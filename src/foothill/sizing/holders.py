"""Who holds a card's memory: parameters, gradients, optimizer state, or a line of the program."""

from __future__ import annotations

import collections
import enum
import gc
from collections.abc import Iterable, Iterator

import torch
from torch.utils._python_dispatch import is_traceable_wrapper_subclass
from torch.utils._pytree import tree_leaves

from foothill import _C
from foothill._base.display import format_size, short_path

_MOST_SHOWN = 6


class Role(enum.IntEnum):
    """What a block of memory is for. The numbers are those of csrc/runtime/dry/ledger.h."""

    PARAMETERS = 0
    GRADIENTS = 1
    OPTIMIZER_STATE = 2
    ACTIVATIONS = 3


def plain_tensors(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
    """The tensor, or the ones inside it, such as a DTensor's shard."""
    if is_traceable_wrapper_subclass(tensor):
        for name in tensor.__tensor_flatten__()[0]:
            if isinstance(inner := getattr(tensor, name), torch.Tensor):
                yield from plain_tensors(inner)
    elif not torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python):
        yield tensor


def roles_in(owners: Iterable[object]) -> dict[int, Role]:
    """The role of each block of device memory that these parameters and optimizers have."""
    tensors: dict[Role, list[object]] = {role: [] for role in Role}
    for owner in owners:
        if isinstance(owner, torch.optim.Optimizer):
            # One that is being made, or that wraps another, may lack these.
            for group in vars(owner).get("param_groups", ()):
                tensors[Role.PARAMETERS] += group["params"]
            tensors[Role.OPTIMIZER_STATE] += tree_leaves(
                list(vars(owner).get("state", {}).values())
            )
        else:
            tensors[Role.PARAMETERS].append(owner)
    with torch._C.DisableTorchFunction():
        for parameter in tensors[Role.PARAMETERS]:
            if isinstance(parameter, torch.Tensor) and parameter.is_leaf:
                # Megatron accumulates in `main_grad`.
                tensors[Role.GRADIENTS] += [parameter.grad, vars(parameter).get("main_grad")]
        return {
            block: role
            for role in reversed(Role)
            for tensor in tensors[role]
            if isinstance(tensor, torch.Tensor)
            for plain in plain_tensors(tensor)
            if (block := _C.block_of(plain))
        }


def roles_everywhere() -> dict[int, Role]:
    """The same for every parameter and optimizer of the process. It takes a tenth of a second."""
    objects = gc.get_objects()
    types = set(map(type, objects))
    wanted = {each for each in types if issubclass(each, (torch.Tensor, torch.optim.Optimizer))}
    found = (each for each in objects if type(each) in wanted)
    return roles_in(
        each for each in found if isinstance(each, (torch.nn.Parameter, torch.optim.Optimizer))
    )


def describe(device: int) -> str:
    """The lines that follow the text of an out-of-memory error."""
    roles = roles_everywhere()
    held: collections.Counter[str] = collections.Counter()
    for block, size, (file, line) in _C.live_blocks(device):
        if block in roles:
            held[roles[block].name.lower().replace("_", " ")] += size
            _C.assign_role(block, roles[block])  # In a dry run, this may be the last chance.
        else:
            held[f"allocated at {short_path(file)}:{line}" if file else "other tensors"] += size
    if not held:
        return ""
    rows = [f"{format_size(size):>13}  {holder}" for holder, size in held.most_common(_MOST_SHOWN)]
    return "\n".join([f"\nfoothill: the largest holders of npu:{device} are", *rows])
