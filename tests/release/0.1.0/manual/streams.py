import foothill
import pytest

foothill.allow(at="deepspeed")  # from now on

with foothill.allow(op="aten::copy_", at="offload.py:88"):
    ...


@pytest.mark.foothill_allow(at="offload.py")
def test_offloading(): ...
