"""Training libraries, unedited, under `foothill run`. `make test-stacks` runs these tests.

This process has no device. It makes the model, and computes plain PyTorch's losses.
"""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import tiny_llama

HERE = Path(__file__).parent

# No library downloads anything, reports its use, or starts a tracker.
ENVIRONMENT = {
    "DO_NOT_TRACK": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "PYTHONPATH": str(HERE),
    "TORCH_EXTENSIONS_DIR": str(Path(sys.prefix, "extensions")),
    "USE_HF": "1",  # ms-swift would ask ModelScope.
    "WANDB_MODE": "disabled",
}
TRAINER = {
    "max_steps": tiny_llama.STEPS,
    "learning_rate": tiny_llama.RATE,
    "per_device_train_batch_size": 4,
    "gradient_accumulation_steps": 1,
    "logging_steps": 1,
    "report_to": "none",
    "dataloader_num_workers": 0,
}


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    tiny_llama.save(folder)
    return folder


@pytest.fixture
def run(tmp_path):
    """Runs a command on so many cards, or with 0 on the CPU, and returns what it printed."""

    def run(cards, *command):
        start, report = [], tmp_path / "report.json"
        if cards:
            start = ["foothill", "run", "--devices", cards, "--report", report, "--"]
        result = subprocess.run(
            [str(word) for word in (*start, *command)],
            env=os.environ | ENVIRONMENT | {"HF_HOME": str(tmp_path / "cache")},
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
        )
        print(result.stdout)
        assert result.returncode == 0
        if cards:
            found = json.loads(report.read_text())
            assert len(found["memory"]) == cards, "Each card must have been used."
            assert found["refusals"] == found["races"] == []
        return result.stdout

    return run


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def torchrun(port):
    """The start of a command for two ranks."""
    return ["torchrun", "--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port]


@pytest.fixture
def losses(tmp_path):
    """What the last job has written."""
    return lambda: json.loads((tmp_path / "losses.json").read_text())


@pytest.fixture
def compare_with_the_cpu(run, tmp_path):
    """For a command that takes the arguments of transformers' `Trainer`."""
    rows = [json.dumps({"messages": chat}) for chat in tiny_llama.conversations()]
    (tmp_path / "chats.jsonl").write_text("\n".join(rows))

    def losses(cards, command, options):
        options = TRAINER | options | {"output_dir": f"on_{cards}", "use_cpu": cards == 0}
        run(cards, *command, *(word for k, v in options.items() for word in (f"--{k}", v)))
        state = next((tmp_path / f"on_{cards}").rglob("trainer_state.json")).read_text()
        return [step["loss"] for step in json.loads(state)["log_history"] if "loss" in step]

    def compare(*command, **options):
        on_the_cpu = losses(0, command, options)
        assert len(on_the_cpu) == tiny_llama.STEPS
        assert losses(1, command, options) == pytest.approx(on_the_cpu, abs=1e-3)

    return compare
