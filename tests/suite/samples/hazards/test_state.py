import os

import torch

shared = {"answer": 42}


def test_1_changes_the_default_dtype():
    torch.set_default_dtype(torch.float64)


def test_2_has_the_usual_dtype():
    assert torch.ones(1).dtype == torch.float32


def test_3_changes_what_nobody_watches():
    shared.clear()
    torch.ones = None


def test_4_needs_it():
    assert shared["answer"] == torch.ones(42).sum()


def test_5_spoils_the_next_into_a_crash():
    shared["crash"] = True


def test_6_would_crash():
    if "crash" in shared:
        os.abort()
