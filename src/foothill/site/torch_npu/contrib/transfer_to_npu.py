"""Importing this makes code that names CUDA run on npu."""

from foothill._compat import cuda_alias as _cuda_alias

__all__: list[str] = []

_cuda_alias.install("npu")
