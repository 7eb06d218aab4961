import os

import pytest
import torch

from foothill import _C


@pytest.fixture(autouse=True)
def limits():
    """The limits are errors in these tests, unless one calls this with another mode."""
    _C.set_limit_mode("error")
    yield _C.set_limit_mode
    _C.set_limit_mode("off")
    torch.npu.synchronize()


@pytest.fixture
def reported(tmp_path):
    """A function that gives the text of what the test has added to the report so far."""
    _C.write_journal_to(os.fsencode(tmp_path), False)
    yield lambda: "".join(path.read_text() for path in tmp_path.iterdir())
    _C.write_journal_to(b"", False)


@pytest.fixture
def compatible_impl(monkeypatch):
    """Call it to turn the vendor's compatible implementation on for the rest of the test."""
    return lambda: monkeypatch.setenv("TORCH_NPU_USE_COMPATIBLE_IMPL", "1")
