import os

import pytest

NAMES = [
    "</script><script>window.hit=1</script>",
    '<img src=x onerror="window.hit=1">',
    "]]>&amp;<!--",
    "a|b `c` **d** [e](f) $g$",
    "'; touch hit; $(touch hit) `touch hit`",
    "../../up",
    "{{ 7 * 7 }} [bold]",
    "a::b.py::c",
    "PRIVATEUSE1::",
    "NPU::",
    "昇腾 é",
    "x" * 600,
]


@pytest.mark.parametrize("name", NAMES)
def test_named(name):
    os.write(1, name.encode() + b"\x00\x1b[2J\xff\n")
    raise ValueError(f"{name}\x07\udc80\n::error::second line")
