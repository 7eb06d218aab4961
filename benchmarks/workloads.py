"""One worker of a benchmark: `workloads.py NAME DEVICE`. See harness.py."""

from __future__ import annotations

import argparse
import functools
from collections.abc import Callable

import harness
import torch

Step = Callable[[], object]


def llama(
    device: str,
    hidden: int,
    layers: int,
    tokens: tuple[int, int],
    vocabulary: int,
    compiled: bool = False,
) -> Step:
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    config = LlamaConfig(
        hidden_size=hidden,
        intermediate_size=hidden * 11 // 4,
        num_hidden_layers=layers,
        num_attention_heads=4,
        vocab_size=vocabulary,
        use_cache=False,
    )
    model = LlamaForCausalLM(config).to(device)
    if compiled:
        model.compile(fullgraph=True)
    # Left to itself, AdamW would take its slower loop on the CPU, and flatter the device.
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
    batch = torch.randint(vocabulary, tokens).to(device)

    def step() -> None:
        model(input_ids=batch, labels=batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def resnet(device: str) -> Step:
    from transformers import ResNetConfig, ResNetForImageClassification

    torch.manual_seed(0)
    config = ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    model = ResNetForImageClassification(config).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9, foreach=True)
    images, labels = torch.randn(4, 3, 128, 128).to(device), torch.randint(2, (4,)).to(device)

    def step() -> None:
        model(images, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def smollm(device: str, decoding: bool) -> Step:
    """SmolLM2-135M's shapes, with random weights: a prompt of 512 tokens, or one more token."""
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    config = LlamaConfig(
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        vocab_size=49152,
        tie_word_embeddings=True,
    )
    with torch.device(device):
        model = LlamaForCausalLM(config).eval().requires_grad_(False)
        prompt = torch.randint(config.vocab_size, (1, 512))
    if not decoding:
        return lambda: model(prompt, logits_to_keep=1)
    cache = model(prompt, logits_to_keep=1).past_key_values
    return lambda: model(prompt[:, :1], past_key_values=cache)


def add(device: str) -> Step:
    return functools.partial(torch.ones(4, device=device).__add__, torch.ones(4, device=device))


def chain(device: str) -> Step:
    """200 ops on 8 by 8 matrices, of the kinds that a decode step is made of."""
    start, weight = torch.randn(2, 8, 8, device=device)

    def step() -> None:
        x = start
        for _ in range(25):
            x = torch.nn.functional.silu(x @ weight + start)
            x = (x * (x * x).mean(-1, keepdim=True).rsqrt()).softmax(-1)

    return step


def replayed_chain(device: str) -> Step:
    step, graph = chain(device), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        step()
    return graph.replay


def is_available(device: str) -> Step:
    return torch.get_device_module(device).is_available


def slices(device: str, count: int, dim: int) -> Step:
    """10,000 writes to the slices of one buffer, on two streams that never wait for each other."""
    views = torch.empty((count, 4) if dim == 0 else (4, count), device=device).unbind(dim)
    shares = [(torch.Stream(device), views[first::2] * (10_000 // count)) for first in (0, 1)]

    def step() -> None:
        for stream, share in shares:
            with stream:
                for view in share:
                    view.zero_()

    return step


def enter_sanitizer() -> None:
    """Starts the dispatch mode of torch.cuda._sanitizer, and shows it npu as if it were CUDA."""
    from torch.cuda import _sanitizer

    torch.Tensor.is_cuda = torch.Tensor.is_npu
    torch.npu.Stream.cuda_stream = torch.npu.Stream.stream_id
    torch.cuda.current_stream = torch.npu.current_stream
    _sanitizer.CUDASanitizerDispatchMode().__enter__()


LLAMAS = {
    "large": functools.partial(llama, hidden=256, layers=4, tokens=(8, 128), vocabulary=8000),
    "small": functools.partial(llama, hidden=32, layers=2, tokens=(2, 16), vocabulary=256),
}
WORKLOADS: dict[str, Callable[[str], Step]] = {
    **LLAMAS,
    **{f"compiled-{name}": functools.partial(each, compiled=True) for name, each in LLAMAS.items()},
    "resnet": resnet,
    "prompt": functools.partial(smollm, decoding=False),
    "token": functools.partial(smollm, decoding=True),
    "chain": chain,
    "replayed-chain": replayed_chain,
    "add": add,
    "is_available": is_available,
    **{
        f"{layout}-{count}": functools.partial(slices, count=count, dim=dim)
        for dim, layout in enumerate(("rows", "columns"))
        for count in (100, 10_000)
    },
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("name", choices=WORKLOADS)
    parser.add_argument("device")
    parser.add_argument("--library", help="a library of kernels to load first")
    parser.add_argument("--sanitizer", action="store_true", help="run under CUDA's sanitizer")
    parser.add_argument("--dtype", default="float32", help="the default dtype")
    arguments = parser.parse_args()
    torch.set_default_dtype(getattr(torch, arguments.dtype))
    if arguments.library:
        torch.ops.load_library(arguments.library)
    step = WORKLOADS[arguments.name](arguments.device)
    if arguments.sanitizer:
        enter_sanitizer()
    harness.serve(step)
