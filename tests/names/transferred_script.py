import json
import tempfile
import warnings

import torch
import torch.distributed as dist
import torch_npu
from torch.profiler import ProfilerActivity

early_cuda = ProfilerActivity.CUDA
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    from torch_npu.contrib import transfer_to_npu  # noqa: F401
assert any("torch.jit.script" in str(each.message) for each in caught)

x = torch.zeros(2, device="cuda")
FACTORIES = {
    **dict.fromkeys(["rand", "randn", "ones", "zeros", "empty", "eye", "arange", "randperm"], (2,)),
    **{f"{name}_window": (2,) for name in ("hann", "hamming", "bartlett", "blackman")},
    **{f"{name}_like": (x.cpu(),) for name in ("ones", "zeros", "empty", "rand", "randn")},
    **dict.fromkeys(["linspace", "logspace"], (0, 1, 2)),
    **dict.fromkeys(["tril_indices", "triu_indices", "range"], (2, 2)),
    **dict.fromkeys(["tensor", "as_tensor", "scalar_tensor"], (1.0,)),
    **dict.fromkeys(["full_like", "randint_like"], (x.cpu(), 2)),
    "full": ([2], 1.0),
    "randint": (2, [2]),
    "normal": (0.0, 1.0, [2]),
    "empty_strided": ([2], [1]),
}
for name, arguments in FACTORIES.items():
    for device in ("cuda:1", torch.device("cuda", 1), 1):
        assert getattr(torch, name)(*arguments, device=device).device == torch.device("npu:1"), name
assert torch.fft.fftfreq(2, device="cuda").is_npu and torch.fft.rfftfreq(2, device="cuda").is_npu
assert torch.get_device_module("cuda") is torch.npu
assert x.cpu().new_ones(1, device="cuda").is_npu and x.cpu().to(1).device.index == 1
assert x.cpu().pin_memory("cuda").is_pinned()

assert torch.cuda.default_generators[1].device == torch.device("npu:1")
assert torch.cuda.DoubleTensor([1]).dtype == torch.float32
assert torch.cuda.is_jit_compile_false() and torch.cuda.utilization("cuda:1") == 0
assert torch.cuda.amp.autocast_mode.autocast().device == "npu"
assert torch.cuda.amp.grad_scaler.GradScaler is torch.npu.amp.GradScaler
assert not torch.cuda.amp.common.amp_definitely_not_available()
event = torch.Event("cuda", enable_timing=True)
event.record()
assert event.device.type == "npu" and isinstance(torch.npu.Event(), torch.Event)
assert torch.UntypedStorage(4, device="cuda:1").device == torch.device("npu:1")
assert torch.UntypedStorage(4).device.type == "cpu" and x.storage().is_cuda

torch.cuda.memory._record_memory_history(device="cuda")
y = x + 1
assert torch.cuda.memory._snapshot()["device_traces"][0][-1]["addr"] == y.data_ptr()
torch._C._host_emptyCache()
assert torch.npu.host_memory_stats()["allocated_bytes.current"] == 0

assert torch.profiler.profile is torch_npu.profiler.profile
assert torch.profiler.schedule is torch_npu.profiler.schedule
for activity in (early_cuda, ProfilerActivity.CUDA):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        profile = torch.profiler.profile(activities=[ProfilerActivity.CPU, activity])
    with profile:
        x + 1
    with tempfile.NamedTemporaryFile() as file:
        profile.export_chrome_trace(file.name)
        assert {each.get("cat") for each in json.load(file)} >= {"cpu_op", "kernel"}

options = dist.ProcessGroupNCCL.Options()
dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1, pg_options=options)
assert isinstance(dist.group.WORLD._get_backend(torch.device("cuda")), dist.ProcessGroupNCCL)
assert dist.get_backend(dist.distributed_c10d._new_group_with_tag(backend="nccl")) == "hccl"
assert dist.init_device_mesh("cuda", (1,)).device_type == "npu"
dist.destroy_process_group()

layer = torch.nn.Linear(2, 2)
assert torch.jit.script(layer) is layer and not torch.utils._triton.has_triton()
