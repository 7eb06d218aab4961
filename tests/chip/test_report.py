"""The portability report."""

import html.parser
import json
import os
import signal
import subprocess
import sys
import textwrap

import pytest

from foothill.report import pages

WARN = ["--limits", "warn", "--races", "warn"]
SCRIPT = textwrap.dedent("""\
    import multiprocessing, os, torch

    def work():
        x = torch.ones(2, 2, dtype=torch.float64, device="npu")
        for _ in range(3):
            x @ x  # refusals </pre><script>alert(1)</script> | `
        y = torch.ones(1 << 20, device="npu")
        y.lgamma()  # fallbacks
        torch.nn.functional.gelu(y)  # differences
        y.bfloat16().view(-1, 4).mm(y[:4, None].bfloat16())  # unverified
        y[0].item()  # synchronizations
        with torch.npu.stream(torch.npu.Stream()):
            z = torch.ones(4, device="npu")
        z.sum()  # races

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    work()
    os.kill(os.getpid(), 9)
""")
ODD_NAME = 'a <b>\t|`"\\é.py'


def foothill_run(*arguments):
    return [sys.executable, "-m", "foothill", "run", *map(str, arguments)]


@pytest.fixture(scope="module")
def report(command, tmp_path_factory):
    """Of two processes, the second of which is killed."""
    folder = tmp_path_factory.mktemp("report")
    (folder / ODD_NAME).write_text(SCRIPT)
    line = foothill_run(*WARN, "--report", "new folder/out.JSON", "--", sys.executable, ODD_NAME)
    assert command(*line, cwd=folder, check=False).returncode == -signal.SIGKILL
    return json.loads((folder / "new folder" / "out.JSON").read_text())


@pytest.mark.parametrize(
    ("kind", "op", "count"),
    [
        ("refusals", "aten::matmul", 6),
        ("races", "aten::sum", 2),
        ("differences", "aten::gelu", 2),
        ("fallbacks", "aten::lgamma.out", 2),
        ("unverified", "aten::mm", 2),
        ("synchronizations", "aten::_local_scalar_dense", 2),
    ],
)
def test_each_kind_is_listed_by_line_over_all_processes(report, kind, op, count):
    (number,) = (n for n, text in enumerate(SCRIPT.splitlines(), 1) if f"# {kind}" in text)
    (finding,) = (each for each in report[kind] if each["line"] == number and each["op"] == op)
    assert (finding["file"], finding["count"], finding["processes"]) == (ODD_NAME, count, 2)
    assert len(report[kind]) == 1 or kind in ("unverified", "synchronizations")


def test_the_run_and_its_memory(report):
    assert (report["format_version"], report["exit_code"], report["processes"]) == (1, -9, 2)
    assert len(report["memory"]) == 2
    for card in report["memory"]:
        assert 8 << 20 <= card["peak_allocated"] < 9 << 20
        assert card["peak_allocated"] < card["peak_reserved"] < card["capacity"] == 62423 << 20


def test_users_text_stays_text(report):
    from foothill.report import pages

    class Page(html.parser.HTMLParser):
        tags, text = (), ""

        def handle_starttag(self, tag, attributes):
            self.tags += (tag,)

        def handle_data(self, data):
            self.text += data

    page = Page()
    page.feed(pages.render(report, ".html"))
    assert "script" not in page.tags and page.tags.count("svg") == 2
    assert "<script>alert(1)</script>" in page.text and f"{ODD_NAME}:6" in page.text
    place = '`` a <b> \\|`"\\é.py:6 ``'
    (row,) = (line for line in pages.render(report, ".md").splitlines() if place in line)
    assert row.startswith(f"| {place} `` from a <b> \\|") and "| ` aten::matmul ` | 6 | 2 |" in row


def test_a_refusal_that_ends_the_run_is_listed(python, tmp_path):
    source = "import torch; torch.nn.functional.silu(torch.ones(1).double().npu())"
    assert python(source, ["--report", tmp_path / "r.md"], check=False).returncode == 1
    assert "## Refused by the chip (1)" in (tmp_path / "r.md").read_text()


def test_enable_writes_it_at_exit(python, tmp_path):
    source = """
        import foothill, os
        foothill.enable(report="r.json")
        os.chdir("/")
        import torch
        torch.ones(1).npu().item()
    """
    python(source, None, cwd=tmp_path)
    found = json.loads((tmp_path / "r.json").read_text())["synchronizations"]
    assert {each["op"] for each in found} == {"aten::copy_", "aten::_local_scalar_dense"}


@pytest.mark.parametrize("path", ["r.txt", "r", "/proc/version/r.html"])
def test_a_bad_path_is_refused_before_the_run(command, tmp_path, path):
    result = command(*foothill_run("--report", path, "touch", "ran"), cwd=tmp_path, check=False)
    assert "--report must be a file ending in .html" in result.stderr
    assert result.returncode == 2 and not list(tmp_path.iterdir())


def test_a_report_that_cannot_be_written_goes_to_standard_error(command, tmp_path):
    result = command(*foothill_run("--report", "r.md", "mkdir", "r.md"), cwd=tmp_path, check=False)
    assert result.returncode == 1
    assert "# Portability report" in result.stderr and "cannot write" in result.stderr


def test_a_journal_that_cannot_grow_does_not_stop_the_run(python, tmp_path):
    source = """
        import resource, torch
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))
        print(torch.ones(3).npu().add(1).sum().item())
    """
    result = python(source, ["--report", tmp_path / "r.json"], check=False)
    assert result.stdout == "6.0\n" and "the report will be incomplete" in result.stderr
    report = json.loads((tmp_path / "r.json").read_text())
    assert (result.returncode, report["complete"], report["processes"]) == (1, False, 1)


def test_a_disk_that_is_full_from_the_start_is_refused_before_the_run(command, tmp_path):
    line = foothill_run("--report", tmp_path / "r.json", "echo", "ran")
    result = command("sh", "-c", 'ulimit -f 0; exec "$@"', "sh", *line, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert "--report needs room in TMPDIR" in result.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_signals_reach_the_command_and_the_report_is_written(plain_environment, tmp_path, number):
    script = "import signal as s, os; s.signal(2, s.SIG_DFL); print(flush=True); s.pause()"
    line = foothill_run("--report", tmp_path / "r.json", sys.executable, "-c", script)
    environment = plain_environment | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(line, env=environment, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        os.kill(process.pid, number)
        assert process.wait(30) == -number
    assert [path.name for path in tmp_path.iterdir()] == ["r.json"]


@pytest.mark.parametrize(
    "chip, jit_compile, reason",
    [("a2", True, "jit_compile is on"), ("310p", None, "graph compiler")],
)
def test_the_report_counts_the_calls_that_went_unjudged(
    python, tmp_path, chip, jit_compile, reason
):
    source = f"""
        import torch
        x = torch.empty(1, 1, dtype=torch.float64, device="npu")
        if {jit_compile}:
            torch.npu.set_compile_mode(jit_compile=True)
        x.mm(x).mm(x)
    """
    result = python(source, ["--chip", chip, "--report", tmp_path / "out.json"])
    data = json.loads((tmp_path / "out.json").read_text())
    (calls,) = data["unjudged"]
    assert calls["count"] == 2 and reason in calls["reason"]
    assert "unjudged calls 2" in result.stderr
    for suffix in (".md", ".html"):
        assert "not checked against all of the chip's limits: 2" in pages.render(data, suffix)
