"""How the chips differ from the 910B. Each runs in a process of its own."""

import sys
import textwrap

PRELUDE = """
import pytest, torch, torch.nn.functional as F, torch_npu, foothill
refused = lambda words: pytest.raises(foothill.LimitError, match=words)
"""


def run_on(python, chip, source):
    return python(PRELUDE + textwrap.dedent(source), ["--chip", chip])


def test_the_950s_products_of_small_floats(python):
    source = """
        a, b = torch.randint(-4, 5, (6, 64)).float(), torch.randint(-4, 5, (2, 64, 16)).float()
        left, right = (each.npu().to(torch.float8_e4m3fn) for each in (a, b))
        by_row, by_column = 2.0 ** torch.arange(6), 2.0 ** -torch.arange(32).view(2, 16)
        scales, ends = (by_row.npu(), by_column.npu()), torch.tensor([2, 6]).int().npu()
        exact = (a * by_row[:, None]) @ (b * by_column[:, None])

        one = torch._scaled_mm(left, right[0], scales[0], scales[1][0], out_dtype=torch.float32)
        assert one.cpu().equal(exact[0])
        grouped = torch._scaled_grouped_mm(left, right, *scales, ends)
        assert grouped.cpu().equal(torch.cat([exact[0, :2], exact[1, 2:]]).bfloat16())
        with refused("offsets data type must be int32"):
            torch._scaled_grouped_mm(left, right, *scales, ends.long())
        with refused("K_SPLIT"):
            torch._scaled_grouped_mm(left, right[0], *scales, ends)

        options = {"dst_type": torch.float8_e4m3fn}
        x, of_x = torch_npu.npu_dynamic_mx_quant(a.half().npu(), **options)
        w, of_w = torch_npu.npu_dynamic_mx_quant(b.half().npu(), axis=1, **options)
        blocks = (each.view(torch.float8_e8m0fnu) for each in (of_x, of_w))
        grouped = torch._scaled_grouped_mm(x, w, *blocks, ends)
        assert grouped.cpu().equal(torch.cat([a[:2] @ b[0], a[2:] @ b[1]]).bfloat16())

        plain = torch.ones(2, 16, 16).half().npu()
        tiled = torch_npu.npu_format_cast(plain, 29)
        assert plain.bmm(tiled).cpu().equal(plain.cpu() * 16)
        with refused("not support format in current device"):
            tiled.bmm(plain)

        with refused("pad array cannot contain negative values"):
            F.pad(left, (-1, 0))
        pairs = torch.ones(2, dtype=torch.uint8).npu().view(torch.float4_e2m1fn_x2)
        assert F.pad(pairs, (2, 4)).view(torch.uint8).tolist() == [0, 1, 1, 0, 0]
    """
    run_on(python, "950", source)


def test_the_950(python):
    source = """
        assert torch.npu.get_device_name().startswith("Ascend950")
        block = torch.empty(512, dtype=torch.uint8, device="npu")
        assert torch.npu.memory_allocated() == 512  # No padding.

        x = torch.linspace(-3, 3, 16).view(1, 1, 4, 4)
        assert torch.equal(F.gelu(x.npu()).cpu(), F.gelu(x))
        indices = F.max_pool2d(x.npu(), 2, dilation=2, return_indices=True)[1]
        assert indices.dtype == torch.int32 and indices.item() == 10

        narrow = torch.eye(16).npu().to(torch.float8_e4m3fn)
        scale = torch.tensor(2.0).npu()
        product = torch._scaled_mm(narrow, narrow.t(), scale, scale, out_dtype=torch.float32)
        assert torch.equal(product.cpu(), 4 * narrow.float().cpu())
        bias = product[0].half()
        with refused("Bias must be BFloat16 to compute BFloat16 output, but got Half"):
            torch._scaled_mm(narrow, narrow.t(), scale, scale, bias, out_dtype=torch.bfloat16)
        with refused("561103"):
            x.npu().to(torch.float8_e4m3fnuz)

        rows, ones = torch.ones(2, 32).npu(), torch.ones(32).npu()  # The 910B takes no float32.
        assert torch_npu.npu_add_rms_norm_quant(rows, rows, ones, ones, None)[0].eq(1).all()

        torch.npu.set_compile_mode(jit_compile=True)
        assert torch.npu.is_jit_compile_false()
        with refused("do not have aclnn implementation"):
            torch_npu.npu_silu(x.npu())
        with refused("internal format tensors is not supported on Ascend950"):
            torch_npu.npu_format_cast(torch.ones(2, 2).npu(), 29).copy_(torch.ones(2, 2))

        import torch.distributed as dist
        dist.init_process_group("hccl", store=dist.HashStore(), rank=0, world_size=1)
        dist.all_reduce(torch.ones(2, dtype=torch.float64).npu())
    """
    run_on(python, "950", source)


def test_the_310p(python):
    source = """
        assert not torch.npu.is_jit_compile_false() and torch.npu.config.allow_internal_format
        x = torch.ones(2, 2, dtype=torch.float64).npu()
        x @ x  # The graph compiler's limits are not public.
        with refused("support for Ascend310P is not implemented"):
            x.nansum()  # It has no other route.
        torch.npu.set_compile_mode(jit_compile=False)
        with refused("DT_DOUBLE"):
            x @ x
        y = torch.ones(2, 2).npu()
        y @ y
        torch.npu.set_option({"ACL_PRECISION_MODE": "must_keep_origin_dtype"})
        with refused("keep type mode"):
            y @ y

        with pytest.warns(foothill.LimitWarning, match="Ascend/pytorch#153"):
            y[torch.tensor([True, False]).npu()] = torch.zeros(1, 2).npu()
        torch.npu.set_compile_mode(jit_compile=True)
        with pytest.warns(foothill.LimitWarning, match="MinerU#5312"):
            y.nan_to_num()
    """
    run_on(python, "310p", source)


def test_the_910a_saturates(python):
    source = """
        assert not torch.npu.utils.is_support_inf_nan()
        large = torch.tensor([6e4, -6e4, 1]).half().npu()
        assert not torch.npu.utils.get_npu_overflow_flag()
        assert (large * 2).tolist() == [65504, -65504, 2]
        assert torch.npu.utils.npu_check_overflow(0.0)
        assert not torch.npu.utils.npu_check_overflow(0.0)
        assert torch.tensor([1e6]).npu().half().item() == 65504
        assert large.masked_fill(large > 1, -float("inf"))[0].item() == -float("inf")

        weight = torch.ones(1).npu().requires_grad_()
        scaler, optimizer = torch.npu.amp.GradScaler(), torch.optim.SGD([weight], 0.1)
        scaler.scale((weight.half() * 8).float().sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        assert (weight.item(), scaler.get_scale()) == (1, 2**15)
    """
    run_on(python, "910A", source)


def test_the_310b(python):  # hiyouga/LlamaFactory#4388
    source = """
        left, right = torch.ones(1, 8, 1, device="npu"), torch.ones(1, 1, 4, device="npu")
        with refused("aclnnMatmul failed(.|\\n)*not support under keep type mode"):
            left @ right
        assert (left.half() @ right.half()).sum().item() == 32

        def capture():
            graph = torch.npu.NPUGraph()
            graph.capture_begin()
            left.add_(1)
            graph.capture_end()
            return graph

        torch.npu.synchronize()
        with torch.npu.stream(torch.npu.Stream()):  # vllm-project/vllm-ascend#8393
            graphs = [capture() for _ in range(511)]
            with refused("207005"):
                capture()
            del graphs[0]
            capture()

        events = [torch.npu.ExternalEvent() for _ in range(65536)]
        with refused("207007"):
            torch.npu.ExternalEvent()
    """
    run_on(python, "310B4", source)


def test_info_lists_the_chips_and_marks_assumed_figures(command):
    lines = command(sys.executable, "-m", "foothill", "info", "--chips").stdout.splitlines()
    rows = {line.split()[0]: line.split()[1:] for line in lines[1:]}
    assert rows["Ascend910B2"] == ["24", "48", "61.0", "GiB", "a2"]
    assert rows["Ascend950PR_9599"] == ["36", "72", "128.0", "GiB", "(assumed)", "950,", "a5"]
    assert "Ascend910B" not in rows
