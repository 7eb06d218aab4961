"""The action that installs Foothill in other projects' jobs, and the workflow in the manual."""

import os
import re
import shutil
import sys
import sysconfig

import pytest
import yaml
from suite_support import ROOT, program
from workflow_runner import Job, definition

SOURCES = ("CMakeLists.txt", "LICENSE", "README.md", "pyproject.toml")
SOURCE_FOLDERS = (".github", "cmake", "csrc", "src", "tools")


@pytest.mark.parametrize("action", ["install", "set-up"])
def test_actionlint_accepts_the_steps_of_an_action(command, tmp_path, action):
    """actionlint reads only workflows, so the steps are given to it as one."""
    composite = definition(f"actions/{action}/action.yml")
    inputs = {name: {"type": "string"} for name in composite["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": composite["runs"]["steps"]}
    workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"job": job}}
    (tmp_path / "workflow.yml").write_text(yaml.safe_dump(workflow))
    assert command(program("actionlint"), "workflow.yml", cwd=tmp_path).stdout == ""


def test_actionlint_accepts_the_workflow_in_the_manual(command, tmp_path):
    (workflow,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)
    (tmp_path / "workflow.yml").write_text(workflow)
    (tmp_path / ".foothill").symlink_to(ROOT)
    command("git", "init", cwd=tmp_path)
    (tmp_path / ".github" / "workflows").mkdir(parents=True)
    assert command(program("actionlint"), "workflow.yml", cwd=tmp_path).stdout == ""


def test_the_key_follows_torch_and_the_sources(command, tmp_path):
    source = copy_sources(tmp_path / "a source")
    script = definition("actions/install/action.yml")["runs"]["steps"][0]["run"]
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch" / "__init__.py").touch()

    def key(torch):
        (tmp_path / "torch" / "version.py").write_text(torch)
        variables = {
            "GITHUB_ACTION_PATH": str(source / ".github/actions/install"),
            "GITHUB_OUTPUT": "/dev/stdout",
            "PYTHONPATH": str(tmp_path),
        }
        return command("bash", "-eo", "pipefail", "-c", script, env=variables).stdout.split()[0]

    first = key("2.10.0")
    assert key("2.10.0") == first != key("2.14.1")
    (source / "csrc" / "new.h").touch()
    assert key("2.10.0") != first


def copy_sources(folder):
    for name in SOURCE_FOLDERS:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in SOURCES:
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.mark.slow
def test_one_job_builds_and_the_next_installs_from_the_cache(command, tmp_path):
    stored = tmp_path / "stored"
    stored.mkdir()
    for name, builds in (("first", True), ("second", False)):
        venv = tmp_path / f"{name} venv"
        command(sys.executable, "-m", "venv", "--without-pip", venv)
        packages = next(venv.glob("lib/*/site-packages"))
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        variables = {
            "PATH": f"{venv / 'bin'}:{os.environ['PATH']}",
            "SKBUILD_BUILD_DIR": "build/dev",  # These two for ccache, as in test_install.py.
            "SKBUILD_CMAKE_VERSION": ">=4",
        }
        job = Job(command, tmp_path / name, stored, env=variables, inputs={})
        copy_sources(job.folder / ".foothill")
        job.run_with_pip(
            [{"uses": "./.foothill/.github/actions/install", "with": {"extras": "suite"}}]
        )
        assert not job.failed, job.printed
        assert ("Building wheel" in job.printed) == builds
        assert not list(packages.glob("torch*"))
        assert "npu:0" in command(venv / "bin" / "foothill", "info", cwd=tmp_path).stdout
