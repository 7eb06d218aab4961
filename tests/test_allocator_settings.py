"""The allocator's settings, against sizes worked out by hand from the vendor's rules."""

import json
import textwrap

import pytest

PRELUDE = """
import json, os, sys, traceback, pytest, torch, torch_npu
from torch.npu import memory_allocated, memory_reserved, memory_stats
MIB = 1 << 20

def take(mib):
    # The allocator adds 32 bytes.
    return torch.empty(int(mib * MIB) - 32, dtype=torch.uint8, device="npu")

for name, (variables, source) in json.load(sys.stdin).items():
    if os.fork() == 0:  # A process reads its settings once.
        os.environ.update(variables)
        try:
            exec(source)
        except BaseException:
            print(json.dumps({name: traceback.format_exc()}), flush=True)
        os._exit(0)
    assert os.wait()[1] == 0, name
"""


def conf(text):
    return {"PYTORCH_NPU_ALLOC_CONF": text}


EXPANDABLE = conf("expandable_segments:True")
# On a card of 200 MiB.
CASES = {
    "a segment grows in place, by pages": (
        EXPANDABLE,
        """
        a, b = take(30), take(30)
        assert b.data_ptr() - a.data_ptr() == 30 * MIB and memory_reserved() == 60 * MIB
        start = a.data_ptr()
        del a, b
        c = take(70).fill_(1)
        assert c.data_ptr() == start and memory_reserved() == 80 * MIB and c[-1] == 1
        assert torch.npu.mem_get_info()[0] == 200 * MIB - memory_reserved()
        """,
    ),
    "large blocks are split finely, and aligned": (
        EXPANDABLE,
        """
        a = take(19.5)
        assert memory_allocated() == 19.5 * MIB
        b, c = take(1.5 + 1 / 1024), take(2)
        assert c.data_ptr() - b.data_ptr() == 1.5 * MIB + 16384
        assert memory_stats()["inactive_split_bytes.all.peak"] == 0
        """,
    ),
    "free pages between blocks are given back": (
        EXPANDABLE,
        """
        a, b, c = take(10).fill_(1), take(100), take(10).fill_(2)
        del b
        torch.npu.empty_cache()
        assert memory_reserved() == 40 * MIB
        runs = [(s["total_size"], s["is_expandable"]) for s in torch.npu.memory_snapshot()]
        assert runs == [(20 * MIB, True)] * 2
        b = take(60)
        assert b.data_ptr() == a.data_ptr() + 10 * MIB and memory_reserved() == 100 * MIB
        assert (a.cpu() == 1).all() and (c.cpu() == 2).all()
        del a, b, c
        torch.npu.empty_cache()
        assert memory_reserved() == 0 and torch.npu.mem_get_info()[0] == 200 * MIB
        """,
    ),
    "what fragments a plain cache fits an expandable one": (
        {},
        """
        def fragment():
            take(120)
            kept = take(20)
            return take(150)

        with pytest.raises(torch.OutOfMemoryError):
            fragment()
        import gc; gc.collect()
        torch.npu.empty_cache()
        torch_npu.npu.memory._set_allocator_settings("expandable_segments:True")
        kept = fragment()
        with pytest.raises(torch.OutOfMemoryError):
            take(100)
        """,
    ),
    "random use keeps blocks apart, and ends with an empty card": (
        EXPANDABLE,
        """
        import random
        random.seed(0)
        live = []
        for _ in range(3000):
            if len(live) < 7 and random.random() < 0.55:
                live.append(take(random.choice([0.01, 1, 4, 12]) * random.uniform(0.5, 1)))
            elif live:
                live.pop(random.randrange(len(live)))
            if random.random() < 0.1:
                torch.npu.empty_cache()
            spans = sorted((t.data_ptr(), t.data_ptr() + len(t)) for t in live)
            assert all(end <= start for (_, end), (start, _) in zip(spans, spans[1:]))
            runs = [(s["address"], s["total_size"]) for s in torch.npu.memory_snapshot()]
            assert sum(size for _, size in runs) == memory_reserved()
            assert all(any(0 <= a - at and b - at <= n for at, n in runs) for a, b in spans)
        live.clear()
        torch.npu.empty_cache()
        assert memory_reserved() == 0
        """,
    ),
    "the page can be set": (
        conf("expandable_segments:True,segment_size_mb:64"),
        "a = take(3); assert memory_reserved() == 64 * MIB",
    ),
    "the general variable is read too": (
        {"PYTORCH_ALLOC_CONF": "expandable_segments:True"},
        "a = take(30); assert memory_reserved() == 40 * MIB",
    ),
    "both variables are an error": (
        EXPANDABLE | {"PYTORCH_ALLOC_CONF": ""},
        "pytest.raises(RuntimeError, take, 1).match('only one of them')",
    ),
    "sizes are rounded to divisions of a power of two": (
        conf("roundup_power2_divisions:[16:4,32:1,>:2]"),
        """
        for asked, block in [(17, 20), (34, 34), (65, 96), (1200 / 2048, 1280 / 2048)]:
            torch.npu.empty_cache()
            assert (take(asked), memory_allocated())[1] == block * MIB, asked
        """,
    ),
    "a full card first releases only an oversize block": (
        conf("max_split_size_mb:40"),
        """
        take(30), take(120)
        kept = take(60)
        assert memory_reserved() == 90 * MIB and memory_stats()["num_alloc_retries"] == 0
        """,
    ),
    "bad values are refused": (
        {},
        """
        for text in ["expandable_segments:true", "page_size:2m", "segment_size_mb:1",
                     "base_addr_aligned_kb:17", "roundup_power2_divisions:3"]:
            os.environ["PYTORCH_NPU_ALLOC_CONF"] = text
            pytest.raises(ValueError, take, 1).match(text.partition(":")[0])
        del os.environ["PYTORCH_NPU_ALLOC_CONF"]
        with pytest.raises(ValueError, match="unsupported setting: page_size"):
            torch_npu.npu.memory._set_allocator_settings("page_size:1g")
        """,
    ),
    "the summary has the vendor's layout": (
        {},
        """
        kept = take(30)
        lines = torch.npu.memory_summary().splitlines()
        assert "| Allocated memory      |" + "   30720 KB |" * 3 + "       0 B  |" in lines
        assert {len(line) for line in lines} == {77}
        """,
    ),
}


@pytest.fixture(scope="module")
def failures(python):
    cases = {name: (env, textwrap.dedent(source)) for name, (env, source) in CASES.items()}
    output = python(PRELUDE, ["--memory", "200MiB"], input=json.dumps(cases)).stdout
    return {name: text for line in output.splitlines() for name, text in json.loads(line).items()}


@pytest.mark.parametrize("name", CASES)
def test_case(failures, name):
    assert name not in failures, failures[name]
