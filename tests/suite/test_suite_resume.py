"""A run that is cut short loses nothing, and leaves nothing running."""

import signal
import subprocess
import sys

import psutil
import pytest
from suite_support import Run, copy_samples, is_running, wait_until

RUN = ("run", "--test-dir=test", "--test-files=test_steps", "--max-workers=1")
STATUSES = ["passed", "failed", "passed", "passed", "passed", "passed"]


@pytest.fixture
def folder(tmp_path):
    copy_samples("interrupted", tmp_path / "test")
    return tmp_path


def steps(folder):
    return "".join((folder / "test/ran").read_text().split())


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)], ids=["kill -9", "Ctrl-C"]
)
def test_resume_runs_only_what_is_left(suite, plain_environment, folder, number, code):
    scratch = folder / "tmp"
    scratch.mkdir()
    line = [sys.executable, "-m", "foothill", "suite", *RUN]
    environment = plain_environment | {"TMPDIR": str(scratch)}
    with subprocess.Popen(line, cwd=folder, env=environment) as runner:
        try:
            wait_until((folder / "test/waiting").exists)
            family = psutil.Process(runner.pid).children(recursive=True)
            assert "another run is writing" in suite(*RUN, code=2, cwd=folder).stderr
        finally:
            runner.send_signal(number)
    assert runner.returncode == code
    assert len(family) == 4  # The worker, the file's process, the case's, and its child.
    wait_until(lambda: not any(is_running(process.pid) for process in family), 30)
    assert not list(scratch.iterdir())

    report = suite("report", "--reports-root=test-reports", code=1, cwd=folder)
    assert "INCOMPLETE: 3 of 6 cases have a result" in report.stdout
    refusal = suite(*RUN, "--resume", "--default-device", code=2, cwd=folder)
    assert "its `default_device` was False" in refusal.stderr

    with (folder / "test-reports/shard_reg-1_journal.jsonl").open("a") as journal:
        journal.write('{"nodeid": "test/test_steps.py::test_step[3]", "status": "pas')
    (folder / "test/go").touch()
    before = steps(folder)
    suite(*RUN, "--resume", code=1, cwd=folder)
    assert steps(folder) == before + "345"
    run = Run(folder / "test-reports")
    assert [case["status"] for case in run.cases] == STATUSES
    assert "assert 1 != 1" in run.log("[1]")


FULL_DISK = """
mount -t tmpfs -o size=44k none disk
suite() { "$0" -m foothill suite "$@"; echo "exit code $?"; }
suite "$@" --report-dir=disk
cp test/ran ran-before
mount -o remount,size=1m disk
suite "$@" --report-dir=disk --resume
suite report --reports-root=disk
cp -r disk before
cat /dev/zero > disk/filler
suite report --reports-root=disk --runner=another
rm disk/filler
diff -r before disk && echo "the earlier report is whole"
"""


def test_a_full_disk_stops_the_run_and_loses_nothing(command, folder):
    (folder / "disk").mkdir()
    (folder / "test/go").touch()
    private = ("unshare", "--map-root-user", "--mount")
    mounting = command(*private, "mount", "-t", "tmpfs", "none", "disk", check=False, cwd=folder)
    if mounting.returncode != 0:
        pytest.skip(f"a small disk cannot be mounted here: {mounting.stderr}")
    done = command(*private, "bash", "-c", FULL_DISK, sys.executable, *RUN, cwd=folder)
    codes = [line[-1] for line in done.stdout.splitlines() if line.startswith("exit code")]
    assert codes == ["2", "1", "1", "2"]
    first, second = (line for line in done.stderr.splitlines() if line.startswith("foothill"))
    assert "cannot write disk/" in first
    assert "No space left on device. The same command with --resume" in first
    assert "cannot write disk/npu-full-test-summary.json: No space left" in second
    assert "the earlier report is whole" in done.stdout
    assert [case["status"] for case in Run(folder / "before").cases] == STATUSES
    before = "".join((folder / "ran-before").read_text().split())
    assert before.startswith("01")
    assert steps(folder) == before + "012345"[int(before[-1]) :]
