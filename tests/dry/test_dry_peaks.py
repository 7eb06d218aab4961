"""A dry run has the peaks and the findings of the same job computed."""

import importlib.util
import json

import pytest

LOOPBACK = ["../distributed/on_loopback.py", "torch.distributed.run"]
FINDINGS = ("refusals", "races", "differences", "fallbacks", "unverified", "synchronizations")
EXPANDABLE = {"PYTORCH_NPU_ALLOC_CONF": "expandable_segments:True"}
slow = pytest.mark.slow


@pytest.fixture
def run_jobs(script, tmp_path):
    def run(options, jobs, launcher=(), env=None):
        path = tmp_path / "report.json"
        options = [*options, "--limits", "warn", "--report", path]
        env = {"FOOTHILL_EXACT_PLACEMENT": "1"} | (env or {})
        result = script(options, *launcher, "dry_jobs.py", *jobs.split(), env=env, timeout=1800)
        report = json.loads(path.read_text())
        keys = ("file", "line", "op", "detail")
        findings = {(kind, *map(each.get, keys)) for kind in FINDINGS for each in report[kind]}
        return json.loads(result.stdout.splitlines()[-1]), findings

    return run


@pytest.mark.parametrize(
    ("jobs", "env"),
    [
        pytest.param("llama bert vit resnet unet", None, marks=slow),
        pytest.param("llama+amp bert+amp vit+amp resnet+amp unet+amp", None, marks=slow),
        pytest.param(
            "llama+reentrant llama+checkpoint llama+selective llama+foothill", None, marks=slow
        ),
        pytest.param("llama bert+amp llama+checkpoint", EXPANDABLE, marks=slow),
    ],
)
def test_one_card(run_jobs, jobs, env):
    assert run_jobs(["--dry"], jobs, env=env) == run_jobs([], jobs, env=env)


@slow
def test_experts_are_within_a_twentieth(run_jobs):
    (dry, _), (real, _) = (run_jobs(options, "moe looping_moe") for options in (["--dry"], []))
    assert dry == {job: pytest.approx(peaks, rel=0.05) for job, peaks in real.items()}


@slow
@pytest.mark.parametrize("jobs", ["llama+ddp llama+fsdp bert+ddp+amp", "llama+zero3"])
def test_four_ranks_and_one_that_stands_for_them(run_jobs, jobs):
    if "zero3" in jobs and importlib.util.find_spec("deepspeed") is None:
        pytest.skip("needs DeepSpeed")
    four = [*LOOPBACK, "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=4"]
    real = run_jobs(["--devices", "4"], jobs, four)
    assert run_jobs(["--dry", "--devices", "4"], jobs, four) == real
    assert run_jobs(["--dry", "--devices", "4", "--world-size", "4"], jobs) == real
