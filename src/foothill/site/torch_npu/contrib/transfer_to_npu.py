"""Importing this makes code that names CUDA run on npu."""

from foothill._startup import transfer_to_npu as _transfer_to_npu

__all__: list[str] = []

_transfer_to_npu.install()
