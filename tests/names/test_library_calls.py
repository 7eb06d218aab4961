"""The small names, with the arguments that DeepSpeed, trl, accelerate and others give them."""

from pathlib import Path

import pytest
import torch
import torch_npu
from packaging.version import Version

MIB = 1 << 20


@pytest.mark.filterwarnings("ignore:torch.npu.* now calls")
@pytest.mark.parametrize("index", [None, 0])
def test_memory_by_an_index_or_none(index):
    npu = torch.npu
    npu.synchronize(index)
    npu.empty_cache()
    npu.ipc_collect()
    npu.reset_peak_memory_stats(index)
    before = npu.memory_allocated(index)
    block = torch.empty(MIB, dtype=torch.uint8, device="npu")
    peak = npu.memory_stats(index)["allocated_bytes.all.current"]
    assert peak >= before + block.nbytes
    del block
    assert npu.max_memory_allocated(index) == peak
    assert npu.memory_cached(index) == npu.memory_reserved(index) >= MIB
    assert npu.max_memory_cached(index) == npu.max_memory_reserved(index) >= MIB
    npu.reset_max_memory_allocated(index)
    npu.reset_max_memory_cached(index)
    assert npu.max_memory_allocated(index) == before
    assert npu.mem_get_info(index)[1] == npu.get_device_properties(index).total_memory


def test_generators_by_index_and_all_at_once():
    torch.npu.manual_seed_all(7)
    assert torch.npu.initial_seed() == torch.npu.default_generators[1].initial_seed() == 7
    one, every = torch.npu.get_rng_state(1), torch.npu.random.get_rng_state_all()
    drawn = torch.rand(4, device="npu:1")
    torch.npu._lazy_call(lambda: torch.npu.set_rng_state(one, 1))
    assert torch.equal(torch.rand(4, device="npu:1"), drawn)
    torch.npu.set_rng_state_all(every)
    assert torch.equal(torch.rand(4, device="npu:1"), drawn)


def test_the_use_count_tells_an_offloader_of_views_and_of_nothing_else():
    def count():
        return torch_npu._C._storage_Use_Count(tensor.untyped_storage()._cdata)

    tensor = torch.ones(4).pin_memory().to("npu", non_blocking=True)
    alone = count()
    results = [tensor * 2, tensor.to("cpu", non_blocking=True)]
    assert count() == alone
    results.append(tensor[1:])
    assert count() == alone + 1
    torch.npu.synchronize()


def test_the_package_describes_itself():
    assert Version(torch_npu.__version__).release == Version(torch.__version__).release
    assert [str(Path(torch_npu.__file__).parent)] == list(torch_npu.__path__)
