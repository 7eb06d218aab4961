"""triton-ascend's package under its own name. Only names live here."""

import sys

from foothill.triton import extension, libdevice

__all__ = ["extension", "libdevice"]

sys.modules[f"{__name__}.extension"] = extension
sys.modules[f"{__name__}.libdevice"] = libdevice
