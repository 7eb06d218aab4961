"""A dry run interprets a launch on small tensors, and leaves out one on large tensors."""

SCRIPT = """
import torch, triton, triton.language as tl
from foothill import _C

@triton.jit
def double(source, target, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + places, 2 * tl.load(source + places))

def doubled(count, block):
    source = torch.ones(count, device="npu")
    target = torch.empty_like(source)
    double[(count // block,)](source, target, BLOCK=block)
    return target

small, large = doubled(8, 4), doubled(1 << 30, 1 << 15)
assert small.tolist() == [2] * 8 and not _C.is_stand_in(small)
assert _C.is_stand_in(large[:4].clone())
"""


def test_only_small_launches_run(python, tmp_path):
    script = tmp_path / "kernel.py"  # Triton reads a kernel's source.
    script.write_text(SCRIPT)
    python(f"import runpy; runpy.run_path({str(script)!r})", ["--dry"])
