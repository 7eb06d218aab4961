import threading

import pytest
import torch
import torch_npu
from torch.nn import functional as F
from torch_npu.npu.npugraph_ex.scope import deterministic, limit_core_num

level = torch_npu.npu._get_deterministic_level


def test_the_level_and_pytorchs_flag_are_kept_in_step(set_level):
    with pytest.warns(UserWarning) as caught:
        torch.npu.set_deterministic_level(2)
    assert ["configured to 'True'" in str(warning.message) for warning in caught] == [True, False]
    assert torch.are_deterministic_algorithms_enabled() and level() == 2
    torch.use_deterministic_algorithms(False)
    assert level() == 0
    torch.use_deterministic_algorithms(True)
    assert level() == 1
    set_level(0)
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize("bad", [True, 1.0, "2", None, -1, 4, 2**70])
def test_a_bad_level_is_refused_and_changes_nothing(set_level, bad):
    for before in (0, 2):
        set_level(before)
        for use in (torch.npu.set_deterministic_level, deterministic):
            with pytest.raises((TypeError, RuntimeError), match="deterministic level must be"):
                use(bad)
        assert (level(), torch.are_deterministic_algorithms_enabled()) == (before, before > 0)


PRODUCTS = {
    "mm": lambda x, w: x @ w,
    "linear": lambda x, w: F.linear(x, w.t(), w[0]),
    "bmm": lambda x, w: torch.bmm(x[:, None], w.expand(len(x), -1, -1)),
    "baddbmm": lambda x, w: torch.baddbmm(w[0], x[None], w[None], beta=0.3, alpha=2)[0],
    "mv": lambda x, w: x @ w[:, 0],
    "addmm_": lambda x, w: x[:, :37].clone().addmm_(x, w),
    "out": lambda x, w: torch.mm(x, w, out=x.new_empty(0)),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex64])
@pytest.mark.parametrize("product", PRODUCTS.values(), ids=PRODUCTS)
def test_what_the_levels_promise(set_level, product, dtype):
    torch.manual_seed(0)
    rows, weight = torch.randn(131, 300, dtype=dtype), torch.randn(300, 37, dtype=dtype)
    exact = product(rows.to(torch.cdouble), weight.to(torch.cdouble))
    rows, weight = rows.npu(), weight.npu()
    for promise in (2, 3):
        set_level(promise)
        whole = product(rows, weight)
        error = (whole.cpu().to(torch.cdouble) - exact).abs().max() / exact.abs().max()
        assert error < 16 * torch.finfo(dtype).eps
        assert torch.equal(product(rows.roll(5, 0), weight), whole.roll(5, 0))
    for size in (1, 2, 7, 64):
        assert torch.equal(product(rows[:size], weight), whole[:size])


def test_level_2_does_not_promise_what_level_3_does(set_level):
    rows, weight = torch.randn(128, 300).npu(), torch.randn(300, 37).npu()
    set_level(2)
    assert not torch.equal(rows[:4] @ weight, (rows @ weight)[:4])
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        rows @ rows


def test_scopes_nest_and_belong_to_their_thread():
    elsewhere = []
    with deterministic(3):
        with pytest.raises(KeyError), torch_npu.dynamo.npugraph_ex.scope.deterministic(0):
            assert level() == 0
            raise KeyError
        assert level() == 3 and not torch.are_deterministic_algorithms_enabled()
        thread = threading.Thread(target=lambda: elsewhere.append(level()))
        thread.start()
        thread.join()
    assert [level()] == elsewhere == [0]


@pytest.mark.parametrize("threaded", [False, True])
def test_backward_runs_at_its_forwards_level(threaded):
    seen = []

    def step(tensor):
        result = tensor * 2
        result.grad_fn.register_prehook(lambda _: seen.append(level()))
        return result

    tensor = step(torch.ones(1, device="npu", requires_grad=True))
    with deterministic(2):
        tensor = step(tensor)
        with deterministic(3):
            tensor = step(tensor)
        tensor = step(tensor)
    with deterministic(1), torch.autograd.set_multithreading_enabled(threaded):
        tensor.backward()
    assert seen == [2, 3, 2, 0]


def test_limit_core_num_sets_and_restores_one_stream():
    main, side = torch.npu.current_stream(), torch.npu.Stream()
    whole = {"cube_core_num": 24, "vector_core_num": 48}
    with pytest.raises(KeyError), limit_core_num(4, 8), side, limit_core_num(2, -1, main):
        assert torch.npu.get_stream_limit(main) == {"cube_core_num": 2, "vector_core_num": 8}
        assert torch.npu.get_stream_limit(side) == whole
        raise KeyError
    assert torch.npu.get_stream_limit(main) == whole
    with pytest.raises(AssertionError, match="stream should be"):
        torch.npu.set_stream_limit(0, 1, 1)
