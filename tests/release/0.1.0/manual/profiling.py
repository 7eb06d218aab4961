import torch
import torch_npu

model, batch = torch.nn.Linear(64, 64).npu(), torch.randn(32, 64).pin_memory()
copying = torch.npu.Stream()

with torch_npu.profiler.profile(
    schedule=torch_npu.profiler.schedule(wait=1, warmup=1, active=2, repeat=1),
    on_trace_ready=torch_npu.profiler.tensorboard_trace_handler("results"),
    experimental_config=torch_npu.profiler._ExperimentalConfig(mstx=True),
    record_shapes=True,
    profile_memory=True,
) as prof:
    for _ in range(4):
        with torch.npu.stream(copying):
            inputs = batch.npu(non_blocking=True)
        torch.npu.current_stream().wait_stream(copying)
        inputs.record_stream(torch.npu.current_stream())
        with torch.npu.mstx.annotate("train"):
            model(inputs).sum().backward()
        prof.step()
