import contextlib

import pytest


@pytest.fixture(autouse=True)
def random_ops_leave_a_trace(monkeypatch: pytest.MonkeyPatch) -> None:
    """OpInfo puts the generators back after a random op, which would hide that it was one."""
    monkeypatch.setattr("torch.testing._utils.freeze_rng_state", contextlib.nullcontext)
