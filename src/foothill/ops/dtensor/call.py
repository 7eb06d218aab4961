"""One call of a vendor's op on DTensors, and the way between those and this rank's parts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement, Replicate
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._redistribute import redistribute_local_tensor
from torch.utils._pytree import tree_leaves

from foothill.ops.definitions import Definition


class Call:
    """The arguments by name, and the mesh of the DTensors among them."""

    def __init__(
        self, definition: Definition, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self.definition = definition
        schema = definition.kernel_op._schema.arguments
        defaults = {each.name: each.default_value for each in schema if each.has_default_value()}
        given = dict(zip((each.name for each in schema), args, strict=False)) | kwargs
        self.arguments: dict[str, Any] = defaults | given
        tensors = [each for name in given for each in self.tensors(name)]
        self.mesh: DeviceMesh = next(t.device_mesh for t in tensors if isinstance(t, DTensor))
        for tensor in tensors:
            if isinstance(tensor, DTensor) and tensor.device_mesh != self.mesh:
                raise ValueError(
                    f"{definition.name} needs its DTensors on one mesh, but got {self.mesh} and "
                    f"{tensor.device_mesh}"
                )
            if not isinstance(tensor, DTensor) and "attention" not in definition.name:
                # This raises where PyTorch's own ops would. The vendor's attention takes the mix.
                dispatcher = DTensor._op_dispatcher
                dispatcher._try_replicate_spec_for_scalar_tensor(
                    definition.kernel_op, tensor, self.mesh
                )

    def tensors(self, name: str) -> list[torch.Tensor]:
        """The tensors in an argument: one, those of a list, or none."""
        leaves = tree_leaves(self.arguments.get(name))
        return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]

    def placements(self, tensor: torch.Tensor) -> tuple[Placement, ...]:
        """A plain tensor counts as replicated."""
        if isinstance(tensor, DTensor):
            return tuple(tensor.placements)
        return (Replicate(),) * self.mesh.ndim

    def local_part(self, tensor: torch.Tensor, wanted: Sequence[Placement]) -> torch.Tensor:
        """What this rank has of a tensor, once that is placed as wanted."""
        is_placed = self.placements(tensor) == tuple(wanted)
        if isinstance(tensor, DTensor):
            local, spec = tensor._local_tensor, tensor._spec
        else:
            local, spec = tensor, self._spec(self.placements(tensor), tensor.shape, tensor.dtype)
        if is_placed:
            return local
        target = DTensorSpec(self.mesh, tuple(wanted), tensor_meta=spec.tensor_meta)
        return redistribute_local_tensor(local, spec, target)

    def whole(
        self, local: torch.Tensor, placements: Sequence[Placement], shape: Sequence[int]
    ) -> DTensor:
        """The contiguous DTensor of that shape of which this rank has `local`."""
        return DTensor(local, self._spec(placements, shape, local.dtype), requires_grad=False)

    def _spec(
        self, placements: Sequence[Placement], shape: Sequence[int], dtype: torch.dtype
    ) -> DTensorSpec:
        size = torch.Size(shape)
        strides = torch._prims_common.make_contiguous_strides_for(size)
        return DTensorSpec(self.mesh, tuple(placements), TensorMeta(size, tuple(strides), dtype))
