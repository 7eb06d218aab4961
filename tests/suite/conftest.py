import sys

import pytest
from suite_support import SAMPLES, Run, copy_samples

collect_ignore = ["samples"]


@pytest.fixture(scope="session")
def suite(command):
    """Runs `foothill suite`, and requires this exit code."""

    def run(*arguments, code=0, env=None, **keywords):
        env = {"GITHUB_OUTPUT": "", "GITHUB_STEP_SUMMARY": ""} | (env or {})
        line = (sys.executable, "-m", "foothill", "suite", *arguments)
        result = command(*line, check=False, env=env, **keywords)
        assert result.returncode == code, result.stdout + result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def check(suite, tmp_path_factory):
    """Runs `foothill suite check` on a copy of a folder of samples."""

    def run(name, *flags, code=0, env=None):
        root = tmp_path_factory.mktemp(name)
        copy_samples(name, root / "test")
        done = suite("check", "test", "--max-workers=1", *flags, code=code, env=env, cwd=root)
        return Run(root / "test-reports", done.stdout)

    return run


@pytest.fixture(scope="session")
def hazards(check):
    return check(
        "hazards",
        f"--expected-failures={SAMPLES / 'hazards/expected.yml'}",
        f"--disabled-testcases={SAMPLES / 'hazards/disabled.json'}",
        code=1,
    )
