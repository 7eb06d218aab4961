import copy
import io
import pickle

import pytest
import safetensors.torch
import torch


@pytest.fixture
def tensors():
    base = torch.arange(6.0, device="npu:1").bfloat16()
    return {"base": base, "view": base[1::2]}


def saved(value, **keywords):
    file = io.BytesIO()
    torch.save(value, file, **keywords)
    file.seek(0)
    return file


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    ("map_location", "device"),
    [(None, "npu:1"), ("cpu", "cpu"), ("npu", "npu:0"), ({"npu:1": "npu:0"}, "npu:0")],
)
def test_save_and_load_keep_values_and_sharing(tensors, zipped, map_location, device):
    loaded = torch.load(saved(tensors, _use_new_zipfile_serialization=zipped), map_location)
    assert loaded["base"].device == loaded["view"].device == torch.device(device)
    loaded["base"] += 1
    assert loaded["view"].tolist() == [2, 4, 6]


def test_a_checkpoint_opens_without_foothill(tensors, python, tmp_path):
    torch.save(tensors, tmp_path / "saved.pt")
    source = "import torch; print(torch.load('saved.pt', 'cpu')['view'].tolist())"
    assert python(source, options=None, cwd=tmp_path).stdout == "[1.0, 3.0, 5.0]\n"


def test_loading_onto_a_missing_card_says_so():
    with pytest.raises(RuntimeError, match=r"device_count\(\) is 2"):
        torch.load(saved(torch.ones(1)), map_location="npu:5")


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent(tensors, duplicate):
    copied = duplicate(tensors)
    tensors["base"].zero_()
    assert copied["view"].tolist() == [1, 3, 5]
    assert copied["view"].device == torch.device("npu:1")


def test_safetensors(tensors, tmp_path):
    safetensors.torch.save_file({"base": tensors["base"]}, tmp_path / "saved")
    loaded = safetensors.torch.load_file(tmp_path / "saved", device="npu:1")
    assert torch.equal(loaded["base"], tensors["base"])


def test_dlpack_shares_the_memory(tensors):
    shared = torch.from_dlpack(tensors["view"])
    shared.zero_()
    assert shared.device == torch.device("npu:1")
    assert tensors["base"].tolist() == [0, 0, 2, 0, 4, 0]


def test_numpy_refuses_device_memory(tensors):
    with pytest.raises(TypeError, match="can't convert npu:1 device type tensor to numpy"):
        tensors["base"].numpy()
