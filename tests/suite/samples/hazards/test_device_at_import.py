"""A process that has used the device cannot fork."""

import os

import torch

WEIGHT = torch.ones(2, device="npu")


def test_1_spoils_the_weight():
    WEIGHT.zero_()


def test_2_has_the_weight():
    assert WEIGHT.sum() == 2


def test_3_dies():
    os.abort()


def test_4_has_the_weight():
    assert WEIGHT.sum() == 2
