# cmake/generated.cmake writes this module.

TORCH_VERSION: str
