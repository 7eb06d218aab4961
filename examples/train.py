"""Trains a small character-level transformer on an Ascend NPU.

The text is Python's own language reference, which comes with the interpreter. Halfway through, the
run saves a checkpoint, and a fresh model resumes from it.
"""

from __future__ import annotations

import argparse
import re
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import torch
import torch_npu
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, RandomSampler
from tqdm import tqdm

DEVICE = "npu:0"
CONTEXT = 32
BATCH = 16
WIDTH = 64
VOCABULARY = 128


def encode(text: str) -> Tensor:
    return torch.tensor(list(text.encode("ascii", "ignore")))


class Windows(Dataset[Tensor]):
    def __init__(self) -> None:
        words = re.findall(r"[A-Za-z]+[,.]?", " ".join(topics.values()))
        self.tokens = encode(" ".join(words))

    def __len__(self) -> int:
        return len(self.tokens) - CONTEXT

    def __getitem__(self, start: int) -> Tensor:
        return self.tokens[start : start + CONTEXT + 1]


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Parameter(torch.randn(CONTEXT, WIDTH))
        layer = nn.TransformerEncoderLayer(
            WIDTH, 4, 2 * WIDTH, dropout=0.0, batch_first=True, norm_first=True
        )
        self.layers = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY))

    def forward(self, tokens: Tensor) -> Tensor:
        length = tokens.shape[1]
        mask = nn.Transformer.generate_square_subsequent_mask(length, device=tokens.device)
        hidden = self.tokens(tokens) + self.positions[:length]
        return self.head(self.layers(hidden, mask=mask, is_causal=True))


def train(checkpoint: Path, until: int, progress: tqdm) -> tuple[Model, float]:
    """Trains up to step `until`, from the checkpoint if there is one, and saves it again."""
    model = Model().npu()
    optimizer = torch.optim.AdamW(model.parameters(), lr=6e-3)
    step = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=DEVICE)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        step = saved["step"]
        progress.write(f"resumed from step {step}")

    data = Windows()
    sampler = RandomSampler(data, num_samples=(until - step) * BATCH)
    loader = DataLoader(data, BATCH, sampler=sampler, num_workers=2, pin_memory=True)
    for batch in loader:
        batch = batch.npu(non_blocking=True)
        with torch.autocast("npu", dtype=torch.bfloat16):
            logits = model(batch[:, :-1])
            loss = nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
        progress.update()

    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": until}
    torch.save(state, checkpoint)
    return model, loss.item()


@torch.no_grad()
def sample(model: Model, prompt: str, length: int) -> str:
    model.eval()
    tokens = encode(prompt)[None].npu()
    for _ in range(length):
        weights = (model(tokens[:, -CONTEXT:])[:, -1] / 0.5).softmax(-1)
        tokens = torch.cat([tokens, torch.multinomial(weights, 1)], dim=1)
    return bytes(tokens[0].tolist()).decode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    steps = parser.parse_args().steps
    if steps < 2:
        parser.error("--steps must be at least 2")

    torch.manual_seed(0)
    torch_npu.npu.set_device(DEVICE)
    # A card has no kernel for the encoder's fast path in eval, and would run it on the CPU.
    torch.backends.mha.set_fastpath_enabled(False)
    print(f"training on {torch.npu.get_device_name()}")
    with tempfile.TemporaryDirectory() as folder, tqdm(total=steps, unit="step") as progress:
        checkpoint = Path(folder) / "checkpoint.pt"
        train(checkpoint, steps // 2, progress)
        model, loss = train(checkpoint, steps, progress)

    print(f"loss: {loss:.3f}")
    print(f"sample: {sample(model, 'The function ', 120)}")
    print(f"peak device memory: {torch.npu.max_memory_allocated() / 2**20:.1f} MiB")


if __name__ == "__main__":
    main()
