"""A launch is one task: checked, ordered by its stream, and captured like any other."""

import inspect
import re
import weakref

import pytest
import torch
import triton
import triton.language as tl
from triton.compiler.errors import CompileTimeAssertionFailure

import foothill
from foothill import _C


@triton.jit
def copy(out, x, n, stride=1, block: tl.constexpr = 16):
    at = tl.program_id(0) * block + tl.arange(0, block)
    values = tl.load(x + at, mask=at < n)
    tl.store(out + at * stride, values, mask=at < n)


@triton.jit
def fill_through_table(table, n: tl.constexpr):
    target = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(target + tl.arange(0, n), 7.0)


@triton.jit
def fill_row(out, row):
    tl.store(out + tl.load(row) * 4 + tl.arange(0, 4), 7.0)


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.fn)
    return re.escape(f"{__file__}:{first + next(i for i, x in enumerate(lines) if text in x)}.")


def zeros(*shape):
    return torch.zeros(shape, device="npu")


def table_of(*tensors):
    return torch.tensor([tensor.data_ptr() for tensor in tensors]).npu()


def on_another_stream():
    """A stream that has waited for all the work so far."""
    stream = torch.npu.Stream()
    stream.wait_stream(torch.npu.current_stream())
    return torch.npu.stream(stream)


def test_it_is_one_task():
    out, x = zeros(40), torch.randn(40).npu()
    before = _C.task_count()
    copy[(3,)](out, x, 40)
    assert _C.task_count() == before + 1
    assert torch.equal(out, x)


def test_the_checker_knows_the_bytes_and_whether_they_were_written():
    out, x = zeros(64), zeros(64)
    with on_another_stream():
        copy[(2,)](out, x, 20, stride=2)
    x.sum(), x[20:].add_(1), out[1::2].add_(1), out[39:].add_(1)
    with pytest.raises(foothill.RaceError, match=r"write +copy +stream"):
        out[38].item()


def test_a_load_races_with_an_earlier_write():
    out, x = zeros(16), zeros(16)
    with on_another_stream():
        x[15] = 1
    copy[(1,)](out, x, 15)
    with pytest.raises(foothill.RaceError, match=r"read +copy +stream.*test_kernel_tasks.py"):
        copy[(1,)](out, x, 16)


def test_the_checker_follows_a_table_of_pointers():
    first, second = zeros(8), zeros(8)
    table = table_of(first, second[2:])
    with on_another_stream():
        fill_through_table[(2,)](table, 4)
    assert second[:2].tolist() == second[6:].tolist() == [0, 0]
    with pytest.raises(foothill.RaceError, match="fill_through_table"):
        second[5].item()
    assert second.tolist() == [0, 0, 7, 7, 7, 7, 0, 0]


@pytest.mark.parametrize("mode", ["error", "off"])
def test_an_access_outside_names_the_line_and_changes_nothing(mode):
    _C.set_limit_mode(mode)
    short, long = zeros(10), torch.ones(16).npu()
    with pytest.raises(foothill.LimitError, match=f"loads outside `x`, at {line_of(copy, 'load')}"):
        copy[(1,)](long, short, 11)
    stores = rf"copy stores outside `out`, at {line_of(copy, 'store')}\nIt is element 10 .* of 10"
    with pytest.raises(foothill.LimitError, match=stores):
        copy[(1,)](short, long, 11)
    with pytest.raises(foothill.LimitError, match="element -1 "):
        copy[(1,)](short, long, 2, stride=-1)
    assert not short.any() and long.all()


def test_an_access_that_lands_in_another_argument_is_outside():
    out, x = zeros(16), zeros(16)
    with pytest.raises(foothill.LimitError, match="stores outside `out`"):
        copy[(1,)](out, x, 2, stride=(x.data_ptr() - out.data_ptr()) // 4)


def test_a_view_may_be_left_for_the_rest_of_its_storage():
    whole = zeros(16)
    copy[(1,)](whole[:4], torch.ones(8).npu(), 8)
    assert whole.sum() == 8


def test_a_choice_between_two_tensors():
    @triton.jit
    def kernel(a, b):
        at = tl.arange(0, 2)
        tl.store(tl.where(at == 0, a, b) + at, 1.0)

    a, b = zeros(2), zeros(2)
    kernel[(1,)](a, b)
    assert (a.tolist(), b.tolist()) == ([1, 0], [0, 1])


def test_a_table_that_leads_nowhere():
    short, freed = zeros(3), zeros(4)
    tables = [table_of(short), table_of(freed), *torch.tensor([[0], [-1], [2**63 - 1]]).npu()]
    del freed
    for table in tables:
        where = line_of(fill_through_table, "store")
        with pytest.raises(foothill.LimitError, match=f"stores outside any tensor, at {where}"):
            fill_through_table[(1,)](table, 4)


def test_an_allowed_load_outside_goes_on():
    out, x = torch.ones(16).npu(), torch.full((10,), 5.0).npu()
    with foothill.allow(op="tl.load"):
        copy[(1,)](out, x, 12)
    assert out.tolist() == [5] * 10 + [0] * 2 + [1] * 4


def test_a_replay_reads_the_values_of_its_time():
    out, x, graph = zeros(20), zeros(20), torch.npu.NPUGraph()
    x.fill_(1)
    with torch.npu.graph(graph):
        between = x * 2
        copy[(2,)](out, between, 20)
    assert not out.any()
    kept = weakref.ref(between)
    del between
    assert kept() is None
    for value in (3, 4):
        x.fill_(value)
        graph.replay()
        assert out.tolist() == [2 * value] * 20


def test_a_replay_is_checked_by_what_it_touches_then():
    out, row, graph = zeros(3, 4), torch.tensor([0]).npu(), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        fill_row[(1,)](out, row)
    row.fill_(2)
    with on_another_stream():
        graph.replay()
    assert not out[:2].any()
    with pytest.raises(foothill.RaceError):
        out[2].sum()
    row.fill_(3)
    with pytest.raises(foothill.LimitError, match=line_of(fill_row, "store")):
        graph.replay()


def test_a_replay_on_released_memory_is_an_error():
    row, graph = torch.tensor([0]).npu(), torch.npu.NPUGraph()
    torch.npu.empty_cache()
    alone = zeros(2**23)  # So large that it has a segment to itself.
    with torch.npu.graph(graph):
        fill_row[(1,)](alone, row)
    del alone
    torch.npu.empty_cache()
    with pytest.raises(RuntimeError, match="freed since the capture"):
        graph.replay()


def test_too_large_a_grid(monkeypatch):
    @triton.jit
    def nothing():
        pass

    with pytest.raises(foothill.LimitError, match="coreDim=65536 can't be greater than UINT16_MAX"):
        nothing[(256, 256)]()
    nothing[(65535,)]()
    monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", "1")
    nothing[(256, 256)]()


def test_a_tensor_on_the_cpu():
    out = zeros(4)
    with pytest.raises(foothill.LimitError, match=r"`x` cannot be accessed .*\(cpu tensor\?\)"):
        copy[(1,)](out, torch.ones(4), 4)
    copy[(1,)](out, torch.ones(4).pin_memory(), 4)
    assert out.all()


@triton.jit
def misuse(case: tl.constexpr):
    extension: tl.constexpr = tl.extra.cann.extension
    square = tl.zeros((4, 4), tl.float32)
    if case == "tf32":
        tl.dot(square, square, allow_tf32=True)
    elif case == "sort":
        extension.sort(square, dim=0)
    elif case == "float64":
        extension.cast(square, tl.float64)
    elif case == "slice":
        extension.extract_slice(square, (3, 0), (2, 4), (1, 1))
    elif case == "block":
        tl.arange(0, 2**20 + 1)
    elif case == "missing":
        extension.fixpipe(square)
    elif case == "branch":
        if square > 0:
            pass
    else:
        tl.static_assert(case == "assert", "no such case")
        assert square > 0, "not positive"


@pytest.mark.parametrize(
    ("case", "error", "words"),
    [
        ("tf32", foothill.LimitError, "allow_tf32 is not supported"),
        ("sort", foothill.LimitError, "only supports sorting along the last dimension"),
        ("float64", foothill.LimitError, r"\[fp8, fp64\] is unsupported"),
        ("slice", IndexError, r"not inside a block of shape \(4, 4\)"),
        ("block", ValueError, "exceeds triton maximum tensor numel"),
        ("missing", AttributeError, "foothill does not implement .*extension.fixpipe"),
        ("branch", ValueError, "more than one value is ambiguous"),
        ("other", CompileTimeAssertionFailure, "no such case"),
        ("assert", AssertionError, r"not positive in program \(0, 0, 0\)"),
    ],
)
def test_an_error_in_a_kernel_has_its_line_in_the_traceback(case, error, words):
    with pytest.raises(error, match=words) as caught:
        misuse[(1,)](case, debug=True)
    (entry,) = [entry for entry in caught.traceback if entry.name == "misuse"]
    assert re.search(r"square|static_assert|arange", str(entry.statement))


def test_an_assertion_counts_only_when_debugging():
    assert misuse[(1,)]("assert").name == "misuse"
