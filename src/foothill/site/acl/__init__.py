"""A stand-in for CANN's Python bindings."""

from foothill._base import stand_ins

if not stand_ins.yield_to_installed(__name__):
    from acl import rt as rt
