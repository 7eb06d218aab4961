"""The example, the manual's code, and a process that has no device or has not used it yet."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_transformers_example(capsys):
    runpy.run_path(str(ROOT / "examples/checkpointing.py"), run_name="__main__")
    plain, checkpointed, verdict = capsys.readouterr().out.splitlines()
    assert plain.endswith("a norm ran 3 times and a matmul 3 times")
    assert checkpointed.endswith("a norm ran 6 times and a matmul 3 times")
    assert verdict == "The weights are bit-identical on npu."


def test_samples_in_the_manual_need_no_device_and_no_compiled_part(python):
    manual = (ROOT / "docs/checkpointing.md").read_text()
    samples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    assert samples
    source = (
        f"import sys\nfor sample in {samples!r}:\n    exec(sample, {{}})\n"
        "print(hasattr(sys.modules['torch'], 'npu'), 'foothill._C' in sys.modules)"
    )
    assert python(source, options=None).stdout.splitlines()[-1] == "False False"


@pytest.mark.slow
def test_first_use_of_the_device_inside_a_checkpoint_is_refused(python):
    source = """
        import torch
        from foothill.checkpoint import checkpoint
        checkpoint(lambda x: x.to("npu").sin(), torch.ones(3, requires_grad=True))
    """
    assert "initialised inside a checkpointed function" in python(source, check=False).stderr
