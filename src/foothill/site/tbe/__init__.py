"""A stand-in for CANN's kernel compiler, which Triton kernels ask for the size of their tiles."""

from foothill._base import stand_ins

stand_ins.yield_to_installed(__name__)
