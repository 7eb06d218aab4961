"""Each name that a portable library calls, with the arguments that such a library gives it.

Names are spelt out here, because the first test looks for them in the source of the others.
"""

import ast
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import torch_npu
from packaging.version import Version

from foothill._base import vendor_names

MIB = 1 << 20
# These two are built on the card's own kernels, which Foothill does not aim to run.
TIED_TO_THE_CARD = {"vllm-ascend", "MindSpeed"}


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, check_device=False)


def test_this_file_uses_every_name_that_a_portable_library_calls():
    rows = vendor_names.notes().values()
    called = {row["name"] for row in rows if set(row["used_by"].split()) - TIED_TO_THE_CARD}
    assert len(called) == 81
    nodes = ast.walk(ast.parse(Path(__file__).read_text()))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    used = {name for node in attributes for name in (ast.unparse(node), f"Tensor.{node.attr}")}
    # Its one caller imports it in order to undo it, and goes on if that fails.
    assert called - used == {"torch_npu.utils.patch_getenv"}


def test_the_package_describes_itself():
    assert Version(torch_npu.__version__).release == Version(torch.__version__).release
    assert [str(Path(torch_npu.__file__).parent)] == list(torch_npu.__path__)


def test_finding_and_choosing_a_card():
    assert torch.npu.is_available() and torch.npu.is_bf16_supported()
    assert (torch.npu.device_count(), torch.npu.get_device_name()) == (2, "Ascend910B2")
    torch.npu.set_device("npu:1")
    try:
        tensor = torch.ones(1).npu()
        assert tensor.is_npu and tensor.device.index == torch.npu.current_device() == 1
    finally:
        torch.npu.set_device(0)


def test_settings_for_the_card_are_kept(monkeypatch):
    torch.npu.set_compile_mode(jit_compile=False)
    assert torch.npu.is_jit_compile_false()
    monkeypatch.setattr(torch.npu.config, "allow_internal_format", True)
    assert torch.npu.config.allow_internal_format is True


def test_a_side_stream_hands_over_by_an_event():
    side, done = torch.npu.Stream(), torch.npu.Event()
    with torch.npu.stream(side):
        assert torch.npu.current_stream() == side != torch.npu.default_stream()
        tensor = torch.ones(4, device="npu")
        done.record()
    torch.npu.current_stream().wait_event(done)
    assert tensor.sum().item() == 4


@pytest.mark.filterwarnings("ignore:torch.npu.* now calls")
@pytest.mark.parametrize("index", [None, 0])
def test_memory_by_an_index_or_none(index):
    torch.npu.synchronize(index)
    torch.npu.empty_cache()
    torch.npu.ipc_collect()
    torch.npu.reset_peak_memory_stats(index)
    before = torch.npu.memory_allocated(index)
    block = torch.empty(MIB, dtype=torch.uint8, device="npu")
    peak = torch.npu.memory_stats(index)["allocated_bytes.all.current"]
    assert peak >= before + block.nbytes
    del block
    assert torch.npu.max_memory_allocated(index) == peak
    assert torch.npu.memory_cached(index) == torch.npu.memory_reserved(index) >= MIB
    assert torch.npu.max_memory_cached(index) == torch.npu.max_memory_reserved(index) >= MIB
    torch.npu.reset_max_memory_allocated(index)
    torch.npu.reset_max_memory_cached(index)
    assert torch.npu.max_memory_allocated(index) == before
    assert torch.npu.mem_get_info(index)[1] == torch.npu.get_device_properties(index).total_memory


def test_generators_by_index_and_all_at_once():
    torch.npu.manual_seed_all(7)
    torch.npu.manual_seed(8)
    assert (torch.npu.initial_seed(), torch.npu.default_generators[1].initial_seed()) == (8, 7)
    one, every = torch.npu.get_rng_state(1), torch.npu.get_rng_state_all()
    assert_close(torch.npu.random.get_rng_state_all(), [torch.npu.random.get_rng_state(), one])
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


@pytest.mark.filterwarnings("ignore:The torch.npu..DtypeTensor constructors")
def test_tensors_by_their_legacy_types():
    types = {
        torch.npu.BFloat16Tensor: torch.bfloat16,
        torch.npu.ByteTensor: torch.uint8,
        torch.npu.DoubleTensor: torch.float64,
        torch.npu.FloatTensor: torch.float32,
        torch.npu.HalfTensor: torch.float16,
        torch.npu.IntTensor: torch.int32,
        torch.npu.LongTensor: torch.int64,
    }
    for make, dtype in types.items():
        assert_close(make([3]), torch.tensor([3], dtype=dtype))


def test_a_scaled_step_of_the_fused_optimizer():
    weight = torch.ones(1, 1, device="npu", requires_grad=True)
    optimizer = torch_npu.optim.NpuFusedAdamW([weight], lr=0.25, weight_decay=0)
    scaler = torch.npu.amp.GradScaler(init_scale=8)
    with torch.npu.amp.autocast():
        loss = weight @ weight
    scaler.scale(loss).backward()
    assert (loss.dtype, weight.grad.item()) == (torch.float16, 16)
    scaler.step(optimizer)
    assert weight.item() == pytest.approx(0.75)


def test_a_profile_that_is_started_and_stopped_by_hand(tmp_path, trace_of):
    prof = torch_npu.profiler.profile(
        activities=[torch_npu.profiler.ProfilerActivity.NPU],
        on_trace_ready=torch_npu.profiler.tensorboard_trace_handler(str(tmp_path)),
        experimental_config=torch_npu.profiler._ExperimentalConfig(
            profiler_level=torch_npu.profiler.ProfilerLevel.Level1,
            export_type=torch_npu.profiler.ExportType.Text,
            data_simplification=True,
            msprof_tx=True,
        ),
    )
    x = torch.ones(2, device="npu")
    prof.start()
    rollout = torch.npu.mstx.range_start(message="rollout")
    torch.npu.mstx.mstx_range("forward")(torch.exp)(x)
    torch.npu.mstx.range_end(rollout)
    prof.step()
    prof.stop()
    [file] = tmp_path.rglob("trace_view.json")
    trace = trace_of(file)
    assert (trace.names("mstx"), trace.names("kernel")) == (["rollout", "forward"], ["aten::exp"])


def test_the_fused_parts_of_a_decoder_layer():
    torch.manual_seed(0)
    host = torch.randn(2, 3, 4, 16)
    x, (left, right) = host.npu(), host.chunk(2, -1)
    gamma, angles = torch.randn(16), torch.randn(1, 1, 4, 16)
    assert_close(
        torch_npu.npu_rms_norm(x, gamma.npu(), epsilon=1e-5)[0], F.rms_norm(host, [16], gamma, 1e-5)
    )
    assert_close(
        torch_npu.npu_rotary_mul(x, angles.cos().npu(), angles.sin().npu()),
        host * angles.cos() + torch.cat([-right, left], -1) * angles.sin(),
    )
    assert_close(torch_npu.npu_swiglu(x, dim=-1), F.silu(left) * right)
    assert_close(
        torch_npu.npu_geglu(x, dim=-1, approximate=1)[0], left * F.gelu(right, approximate="tanh")
    )
    logits, labels = host[0, 0], torch.arange(4)
    assert_close(
        torch_npu.npu_cross_entropy_loss(logits.npu(), labels.npu(), reduction="none")[0],
        F.cross_entropy(logits, labels, reduction="none"),
    )


def test_attention_with_a_backward_pass_by_hand():
    torch.manual_seed(0)
    *host, incoming = torch.randn(4, 2, 3, 5, 16, requires_grad=True)
    expected = F.scaled_dot_product_attention(*host)
    operands = [each.detach().npu() for each in host]
    result, maximum, total, *_ = torch_npu.npu_fusion_attention(
        *operands, head_num=3, input_layout="BNSD", scale=0.25
    )
    assert_close(result, expected)
    kept = {"softmax_max": maximum, "softmax_sum": total, "attention_in": result}
    gradients = torch_npu.npu_fusion_attention_grad(
        *operands, incoming.detach().npu(), 3, "BNSD", scale_value=0.25, **kept
    )
    assert_close(gradients[:3], torch.autograd.grad(expected, host, incoming))


def test_a_layer_of_experts():
    torch.manual_seed(0)
    x, weight = torch.randn(5, 4), torch.randn(3, 4, 4)
    probs, choices = torch.rand(5, 3).topk(2)
    permuted, rows = torch_npu.npu_moe_token_permute(x.npu(), choices.int().npu())
    routed, _, ends, _ = torch_npu.npu_moe_init_routing_v2(
        x.npu(), choices.int().npu(), expert_num=3, expert_tokens_num_flag=True
    )
    assert torch.equal(routed, permuted)
    [products] = torch_npu.npu_grouped_matmul(
        [permuted], [weight.npu()], group_list=ends, split_item=2, group_type=0
    )
    assert_close(
        torch_npu.npu_moe_token_unpermute(products, rows, probs=probs.npu()),
        torch.einsum("ti,tcio,tc->to", x, weight[choices], probs),
    )


def test_the_first_step_of_adam_is_the_sign_of_the_gradient():
    grad = torch.tensor([3.0, -2.0, 1.0, 5.0, -1.0, -4.0, 2.0, -6.0], device="npu")
    signs = torch_npu.npu_sign_bits_unpack(
        torch_npu.npu_sign_bits_pack(grad, 1)[0], 1, torch.float32
    )
    assert_close(signs[0], grad.sign())
    plain, decayed = (tuple(state) for state in torch.zeros(2, 3, 8, device="npu"))
    torch_npu.npu_apply_adam(0.5, 0.75, 1, 0.5, 0.75, 0, grad, False, False, out=plain)
    torch_npu.npu_apply_adam_w(1, 1, 1, 0.1, 0.5, 0.75, 0, grad, None, False, False, out=decayed)
    assert_close([plain[0], decayed[0]], [-signs[0]] * 2)
