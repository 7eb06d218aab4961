"""The caching allocators. Each test runs on a new stream, whose cache is empty."""

import gc
import itertools
import random

import pytest
import torch

MiB = 2**20
SMALL_CARD = ["--memory", "256MiB"]


def empty(size):
    return torch.empty(size, dtype=torch.uint8, device="npu")


@pytest.fixture
def used():
    """Gives the bytes allocated and reserved since the test began."""
    gc.collect()
    torch.npu.empty_cache()
    torch.npu.reset_peak_memory_stats()
    allocated, reserved = torch.npu.memory_allocated(), torch.npu.memory_reserved()
    with torch.npu.stream(torch.npu.Stream(priority=-1)):
        yield lambda: (
            torch.npu.memory_allocated() - allocated,
            torch.npu.memory_reserved() - reserved,
        )


class VendorModel:
    """The vendor's rules, as plainly as they can be written. A block is [size, free]."""

    def __init__(self):
        self.segments = []

    def allocate(self, request):
        size = -(-(request + 32) // 512) * 512
        small = size <= MiB
        fits = [
            (block[0], number, place)
            for number, (is_small, blocks) in enumerate(self.segments)
            for place, block in enumerate(blocks)
            if is_small == small and block[1] and block[0] >= size
        ]
        if not fits:
            whole = 20 * MiB if size < 10 * MiB else -(-size // (2 * MiB)) * 2 * MiB
            self.segments.append((small, [[2 * MiB if small else whole, True]]))
            return self.allocate(request)
        found, number, place = min(fits)
        blocks = self.segments[number][1]
        if found - size >= 512 if small else found - size > MiB:
            blocks[place : place + 1] = [[size, False], [found - size, True]]
        blocks[place][1] = False
        return blocks[place]

    def free(self, block):
        block[1] = True
        for _, blocks in self.segments:
            for place in range(len(blocks) - 1, 0, -1):
                if blocks[place][1] and blocks[place - 1][1]:
                    blocks[place - 1][0] += blocks.pop(place)[0]

    def used(self):
        blocks = [block for _, blocks in self.segments for block in blocks]
        return sum(size for size, free in blocks if not free), sum(size for size, _ in blocks)


@pytest.mark.parametrize(
    ("size", "allocated", "reserved"),
    [
        (0, 0, 0),
        (480, 512, 2 * MiB),
        (512, 1024, 2 * MiB),
        (MiB - 32, MiB, 2 * MiB),
        (MiB, MiB + 512, 20 * MiB),
        (10 * MiB, 10 * MiB + 512, 12 * MiB),
        (11 * MiB, 12 * MiB, 12 * MiB),
    ],
)
def test_the_vendors_rounding(used, size, allocated, reserved):
    tensor = empty(size)
    assert used() == (allocated, reserved)
    del tensor
    assert used() == (0, reserved)
    torch.npu.empty_cache()
    assert used() == (0, 0)


def test_random_use_matches_a_model_of_the_vendors_allocator(used):
    rng, model, live = random.Random(0), VendorModel(), []
    for _ in range(2000):
        if rng.randrange(60) < len(live):
            model.free(live.pop(rng.randrange(len(live)))[1])
        else:
            size = rng.randint(1, 2 ** rng.randint(6, 25))
            live.append((empty(size), model.allocate(size)))
        assert used() == model.used()


def test_a_growing_cache_costs_what_the_vendors_rounding_implies(used):
    model, row = VendorModel(), 96 * 1024
    step, _ = empty(row), model.allocate(row)
    cache, block = empty(row), model.allocate(row)
    for length in range(2, 200):
        cache, grown = torch.cat([cache, step]), model.allocate(length * row)
        model.free(block)
        block = grown
        assert used() == model.used()


def test_a_kernels_temporaries_do_not_count(used):
    empty(100 * MiB)  # Cached, so there is something to lend.
    images, filters = (
        torch.ones(1, 8, 256, 256).double().npu(),
        torch.ones(1, 8, 5, 5).double().npu(),
    )
    torch.npu.reset_peak_memory_stats()
    before = torch.npu.memory_stats()
    result = torch.conv2d(images, filters)  # The CPU unfolds the images into 97 MiB.
    after = torch.npu.memory_stats()
    assert after["allocation.all.allocated"] == before["allocation.all.allocated"] + 1
    assert after["requested_bytes.all.peak"] == before["requested_bytes.all.peak"] + result.nbytes


def test_the_vendors_keys():
    groups = "allocation segment active inactive_split allocated_bytes reserved_bytes active_bytes"
    groups = [*groups.split(), "inactive_split_bytes", "requested_bytes"]
    fields = ["current", "peak", "allocated", "freed"]
    keys = [
        *itertools.product(groups, ["all", "small_pool", "large_pool"], fields),
        *itertools.product(["oversize_allocations", "oversize_segments"], fields),
    ]
    counters = "num_alloc_retries num_ooms max_split_size num_sync_all_streams num_device_alloc"
    counters = [*counters.split(), "num_device_free", "num_oom_rejections"]
    tensor = empty(5000)
    assert set(torch.npu.memory_stats()) == {*map(".".join, keys), *counters}
    assert "Allocated memory" in torch.npu.memory_summary(tensor.device)


@pytest.mark.needs_torch("accelerator_memory")
def test_pytorchs_own_statistics_agree():
    tensor = empty(5000)
    assert torch.accelerator.memory_allocated() == torch.npu.memory_allocated(tensor.device)


def test_running_out_of_memory_in_the_vendors_words(python):
    source = """
        import pytest, torch
        def refusal(work):
            with pytest.raises(torch.OutOfMemoryError) as caught:
                work()
            return str(caught.value)

        held = torch.ones(2**25 - 8, device="npu")
        assert torch.npu.mem_get_info() == (2**27, 2**28)
        print(refusal(lambda: torch.empty(2**26, device="npu")))
        assert "Tried to allocate 256.00 MiB" in refusal(lambda: torch.cat([held, held]))
        assert "Tried to allocate" in refusal(lambda: held[:, None] + held)
        assert "more than 1EB" in refusal(lambda: torch.empty(2**60, device="npu"))
        refusal(lambda: held.resize_(2**27))
        assert held.shape == (2**25 - 8,) and held[-1].item() == 1

        del held
        assert torch.ones(3 * 2**24, device="npu")[0].item() == 1
        torch.npu.set_per_process_memory_fraction(0.25)
        assert "free; 64.00 MiB allowed; " in refusal(lambda: torch.ones(7 * 2**23, device="npu"))
        assert torch.npu.memory_stats()["num_ooms"] == 5
    """
    assert python(source, SMALL_CARD).stdout == (
        "NPU out of memory. Tried to allocate 258.00 MiB (NPU 0; 256.00 MiB total capacity; "
        "128.00 MiB already allocated; 128.00 MiB current active; 128.00 MiB free; 128.00 MiB "
        "reserved in total by PyTorch).If reserved memory is >> allocated memory try setting "
        "max_split_size_mb to avoid fragmentation.\n"
        "foothill: the largest holders of npu:0 are\n"
        "      128 MiB  allocated at <string>:8\n"
    )


def test_a_temporary_larger_than_the_card_is_no_problem(python):
    source = """
        import torch
        images, filters = torch.ones(1, 8, 256, 256).double(), torch.ones(1, 8, 5, 5).double()
        assert torch.conv2d(images.npu(), filters.npu()).max().item() == 200
    """
    python(source, ["--memory", "24MiB", "--limits", "off"])


def test_allocator_settings(python):
    source = """
        import os, pytest, torch
        for text, message in [
            ("expandable_segment:True", "Unrecognized key 'expandable_segment'"),
            ("max_split_size_mb=128", "expected key:value"),
            ("max_split_size_mb:5", "must be a number from 20"),
            ("roundup_power2_divisions:[256:1", "never closed"),
            ("expandable_segments:True,max_split_size_mb:64", "cannot be enabled with"),
        ]:
            os.environ["PYTORCH_NPU_ALLOC_CONF"] = text
            with pytest.raises(ValueError, match=message):
                torch.ones(1, device="npu")

        os.environ["PYTORCH_NPU_ALLOC_CONF"] = (
            "max_split_size_mb: 32, roundup_power2_divisions:[256:1,>:2],"
            "per_process_memory_fraction:0.5,"
        )
        torch.empty(2**24, device="npu")
        torch.empty(2**20, device="npu")  # Must not split the cached 66 MiB.
        assert torch.npu.memory_reserved() == (66 + 20) * 2**20
        assert torch.npu.get_per_process_memory_fraction() == 0.5
    """
    python(source, SMALL_CARD)


@pytest.mark.parametrize(("fraction", "error"), [(1, TypeError), (1.5, ValueError)])
def test_a_bad_fraction_is_refused(fraction, error):
    with pytest.raises(error, match="fraction"):
        torch.npu.set_per_process_memory_fraction(fraction)


def test_pinned_memory():
    before = torch.npu.host_memory_stats()["active_bytes.current"]
    pinned = torch.arange(300.0).pin_memory()
    assert torch.npu.host_memory_stats()["active_bytes.current"] - before <= 2048
    assert pinned.is_pinned() and pinned[7:].is_pinned() and not pinned.clone().is_pinned()
    assert torch.empty(3, pin_memory=True).is_pinned()
    back = pinned.npu(non_blocking=True).to("cpu", non_blocking=True)
    torch.npu.synchronize()
    assert back.is_pinned() and torch.equal(back, pinned)
    with pytest.raises(RuntimeError, match="nly dense CPU tensors can be pinned"):
        pinned.npu().pin_memory()
