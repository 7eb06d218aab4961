"""vLLM and vllm-ascend, unmodified, under `foothill run`. `make test-vllm` runs these tests.

This process has no device. It makes the models, and judges the tokens with transformers.
"""

import importlib.metadata
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tiny_models
import torch
from vllm_server import ENVIRONMENT, SIZES, under_foothill

EXAMPLES = Path(__file__).parents[2] / "examples"
IS_STABLE = importlib.metadata.version("vllm-ascend").startswith("0.23.")

os.environ.update(ENVIRONMENT)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of one of `tiny_models.CONFIGS`, which is written at its first use."""
    root = tmp_path_factory.mktemp("models")

    def folder(name):
        if not (root / name).exists():
            tiny_models.make(name).save_pretrained(root / name)
        return root / name

    return folder


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    """With a new cache of compiled models, unless VLLM_CACHE_ROOT names one."""
    return {"VLLM_CACHE_ROOT": str(tmp_path_factory.mktemp("cache"))} | dict(os.environ)


@pytest.fixture
def generate(environment, tmp_path):
    """Runs generate.py in a new process, and returns its results."""

    def run(model, batches, *, cards=1, tokens=8, **arguments):
        job, results = tmp_path / "job.json", tmp_path / "results.json"
        arguments = SIZES | {"model": str(model)} | arguments
        if IS_STABLE and not arguments.get("enforce_eager"):
            arguments["worker_extension_cls"] = "vllm_ascend_stable.WorkerExtension"
        job.write_text(json.dumps({"llm": arguments, "batches": batches, "tokens": tokens}))
        script = Path(__file__).with_name("generate.py")
        subprocess.run(
            [*under_foothill("--devices", str(cards)), sys.executable, script, job, results],
            # The server's test has vLLM's usual second process. Each one costs its imports.
            env=environment | {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "PYTHONPATH": str(EXAMPLES)},
            cwd=tmp_path,  # vllm-ascend writes a folder there.
            check=True,
            timeout=1800,
        )
        return json.loads(results.read_text())

    return run


@pytest.fixture(scope="session")
def assert_greedy():
    """Checks that each token is the reference's choice, or within 0.05 of its logit."""

    def check(reference, prompt, tokens):
        with torch.no_grad():
            logits = reference(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1]
        gaps = logits.amax(-1) - logits[range(len(tokens)), tokens]
        print(f"{int((gaps == 0).sum())} of {len(tokens)} tokens equal, worst gap {gaps.max():.3f}")
        assert gaps.max() <= 0.05, gaps

    return check
