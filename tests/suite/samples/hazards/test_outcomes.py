import unittest

import pytest
import torch


@pytest.fixture
def broken():
    raise OSError("no fixture")


def test_on_the_device():
    assert (torch.ones(2, device="npu") + 1).tolist() == [2, 2]


def test_on_the_host():
    assert torch.ones(2).sum() == 2


@pytest.mark.parametrize("size", [3, 40])
def test_fails(size):
    print("printed by the case")
    raise ValueError(f"size {size} is wrong")


def test_setup_fails(broken):
    pass


def test_skips():
    pytest.skip("not today")


@pytest.mark.xfail(reason="known")
def test_xfails():
    raise ValueError


def test_listed_and_failing():
    raise ValueError


def test_listed_and_passing():
    pass


def test_collected_and_selected():
    pass


class TestPlain(unittest.TestCase):
    def test_disabled(self):
        self.fail()

    def test_subtests(self):
        for number in range(3):
            with self.subTest(number):
                self.assertNotEqual(number, 1)

    @unittest.expectedFailure
    def test_marked_and_passing(self):
        pass
