"""Unchanged scripts under torchrun and accelerate."""

import re
import socket
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import torch
from safetensors.torch import load_file

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
TORCHRUN = "torch.distributed.run"


@pytest.fixture
def port():
    """Stays bound, so that no other test is given it. The launcher can still listen on it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture
def launch(command):
    def run(devices, launcher, *arguments, **keywords):
        # SIGTERM lets the launcher end its ranks, which the kill at `command`'s timeout would not.
        limit = ["timeout", 240]
        foothill = [sys.executable, "-m", "foothill", "run", "--devices", devices, "--"]
        loopback = [sys.executable, HERE / "on_loopback.py"]
        return command(*limit, *foothill, *loopback, launcher, *arguments, **keywords)

    return run


@pytest.fixture
def torchrun(launch, port):
    def run(cards, *arguments, **keywords):
        address = ["--master-addr", "127.0.0.1", "--master-port", port]
        return launch(cards, TORCHRUN, "--nproc-per-node", cards, *address, *arguments, **keywords)

    return run


def losses(output):
    return [float(loss) for loss in re.findall(r"loss: (\S+)", output)]


def test_two_nodes_train_the_example_together(torchrun):
    assert "foothill" not in (ROOT / "examples" / "fsdp.py").read_text()

    def node(index):
        script = [ROOT / "examples" / "fsdp.py", "--steps", 20]
        return torchrun(1, "--nnodes", 2, "--node-rank", index, *script).stdout

    with ThreadPoolExecutor() as threads:
        output, _ = threads.map(node, [0, 1])
    assert "cards: 2" in output
    assert losses(output)[-1] < 3.3  # Guessing gives 4.85.


@pytest.mark.slow
def test_the_example_resumes_on_fewer_cards(torchrun, tmp_path):
    script = [ROOT / "examples" / "fsdp.py", "--checkpoint", tmp_path, "--steps"]
    assert "cards: 4" in torchrun(4, *script, 20).stdout
    output = torchrun(2, *script, 1).stdout
    assert "resumed from step 20" in output
    assert losses(output)[0] < 3.3


@pytest.mark.slow
def test_a_restarted_job_finds_its_new_ranks(torchrun, tmp_path):
    (script := tmp_path / "flaky.py").write_text(
        textwrap.dedent("""
            import os, torch, torch.distributed as dist
            torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
            dist.init_process_group("hccl")
            if (os.environ["TORCHELASTIC_RESTART_COUNT"], dist.get_rank()) == ("0", 1):
                os._exit(1)
            dist.all_reduce(total := torch.ones(1, device="npu"))
            print(f"total {total.item()}")
        """)
    )
    assert torchrun(2, "--max-restarts", 1, script).stdout.count("total 2.0") == 2


@pytest.mark.slow
def test_ctrl_c_ends_a_job_whose_ranks_wait(torchrun, tmp_path):
    (script := tmp_path / "stuck.py").write_text(
        textwrap.dedent("""
            import os, signal, time, torch, torch.distributed as dist
            torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
            dist.init_process_group("hccl")
            print(f"process {os.getpid()} ", flush=True)
            dist.barrier()
            if dist.get_rank() == 0:
                dist.all_reduce(torch.ones(1, device="npu"))
            time.sleep(1)
            os.kill(os.getppid(), signal.SIGINT)
            time.sleep(3600)
        """)
    )
    result = torchrun(2, script, check=False)
    assert result.stderr.count("KeyboardInterrupt") == 2
    assert "forcefully" not in result.stderr
    ranks = re.findall(r"process (\d+)", result.stdout)
    assert [psutil.pid_exists(int(rank)) for rank in ranks] == [False, False]


@pytest.mark.slow
def test_the_manuals_script_runs(torchrun, tmp_path):
    manual = (ROOT / "docs" / "distributed.md").read_text()
    (script := tmp_path / "manual.py").write_text(re.search(r"(?s)```python\n(.*?)```", manual)[1])
    assert torchrun(2, script).stdout.count("[1.0, 1.0]") == 2


@pytest.mark.slow
@pytest.mark.parametrize("cards", [2, 4])
def test_trainer_under_accelerate_matches_one_cpu(launch, command, port, cards, tmp_path):
    script = HERE / "trainer_script.py"
    options = ["--num_processes", cards, "--main_process_port", port]
    output = launch(cards, "accelerate.commands.launch", *options, script, tmp_path / "npu").stdout
    for card in range(cards):
        assert f"trained on npu:{card} with hccl" in output

    assert "trained on cpu" in command(sys.executable, script, tmp_path / "cpu").stdout
    on_cards, on_cpu = (load_file(tmp_path / each / "model.safetensors") for each in ("npu", "cpu"))
    torch.testing.assert_close(on_cards, on_cpu, rtol=1e-4, atol=1e-5)
