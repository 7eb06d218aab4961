"""Runs PyTorch's op database computed and then dry, and prints what differs, as JSON.

Run it in a dry run. Its arguments are a dtype, and how many samples of each op to take.
"""

import itertools
import json
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

from foothill import _C

EVERYTHING_IS_COMPUTED = 1 << 50
# It selects with a mask of its own making, which at a threshold of one byte is a stand-in.
SHAPED_BY_STAND_INS = {"combinations"}


def layouts(result):
    """A stride has no meaning where a tensor has one element or none."""
    return [
        (
            tuple(each.shape),
            [s for s, n in zip(each.stride(), each.shape, strict=True) if n > 1 and each.numel()],
            str(each.dtype),
        )
        for each in tree_leaves(result)
        if isinstance(each, torch.Tensor)
    ]


def copy(tensor):
    storage = tensor.untyped_storage().clone()
    return tensor.new_empty(0).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def call(op, sample, threshold):
    first, args, kwargs = tree_map_only(
        torch.Tensor, copy, (sample.input, sample.args, sample.kwargs)
    )
    _C.configure_dry_run(threshold, False)
    try:
        return layouts(op(first, *args, **kwargs))
    finally:
        _C.configure_dry_run(EVERYTHING_IS_COMPUTED, False)


def main():
    warnings.simplefilter("ignore")
    _C.configure_dry_run(EVERYTHING_IS_COMPUTED, False)
    dtype, most, wanted = getattr(torch, sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
    compared, different = set(), {}
    for op in op_db:
        if dtype not in op.supported_dtypes("cpu") or (wanted and op.full_name not in wanted):
            continue
        try:
            samples = list(itertools.islice(op.sample_inputs("npu", dtype), most))
        except (RuntimeError, NotImplementedError):
            continue  # Its samples are sparse, or the chip refuses to make them.
        for sample in samples:
            try:
                real = call(op, sample, EVERYTHING_IS_COMPUTED)
            except Exception:
                continue
            compared.add(op.full_name)
            try:
                dry = call(op, sample, 1)
            except Exception as error:
                dry = repr(error)[:200]
            if dry != real and op.full_name not in SHAPED_BY_STAND_INS:
                different.setdefault(op.full_name, f"computed {real}, dry {dry}")
    print(json.dumps({"compared": len(compared), "different": different}, indent=1))


if __name__ == "__main__":
    main()
