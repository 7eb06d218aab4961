"""One tree serves every version of PyTorch. See docs/versions.md."""

import operator
import re
from pathlib import Path

import pytest
import torch
import torch.utils.checkpoint

from foothill._compat import versions

ROOT = Path(__file__).parents[1]

# Beside the two adapters, only what compares the installed torch with the one of the build.
MAY_ASK = (
    "csrc/torch_adapter/",
    "src/foothill/_compat/",
    "src/foothill/_base/torch_build.py",
    "tests/test_versions.py",
)
TORCH_VERSION = r"(torch\.(__version__|version\.__version__)|version\(.torch.\)|built_for\(\))"
VERSION_CHECK = re.compile(
    "|".join(
        [
            r"TORCH_VERSION_(MAJOR|MINOR|PATCH)|FOOTHILL_TORCH_SINCE|torch(_adapter)?/version\.h",
            r"__has_include\s*\(\s*<(ATen|c10|torch)/",
            r"versions\.installed|versions import .*installed|torch_version import|TorchVersion",
            # Printing the version is no check. Comparing it, or taking it apart, is.
            TORCH_VERSION + r"\)*(\.release)?\s*([<>]|\[|\.(split|startswith))",
            r"[<>]=?\s*([\w.]+\()*" + TORCH_VERSION,
            TORCH_VERSION + r"\s*([=!]=|in)\s*[(\[{]?[\"']\d",
        ]
    )
)


def test_only_the_adapters_ask_for_the_version():
    found = [
        f"{name}:{number}: {line.strip()}"
        for folder in ("csrc", "src", "tests", "examples", "benchmarks")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".h", ".cpp")
        and not (name := path.relative_to(ROOT).as_posix()).startswith(MAY_ASK)
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if VERSION_CHECK.search(line)
    ]
    assert found == []


@pytest.mark.parametrize(
    "line",
    [
        "#if TORCH_VERSION_MINOR >= 10",
        "#if FOOTHILL_TORCH_SINCE(12)",
        "#if __has_include(<ATen/core/GraphImplInterface.h>)",
        'if torch.__version__ >= "2.10":',
        "if (2, 10) <= torch.__version__:",
        'if torch.__version__.startswith("2.7"):',
        'if torch.__version__ == "2.7.1":',
        'if Version(torch.__version__) < Version("2.9"):',
        "if oldest < version.parse(torch.__version__):",
        'if parse(importlib.metadata.version("torch")).release > oldest:',
        'new = version("torch") > "2.9"',
        "if versions.installed() >= (2, 10):",
    ],
)
def test_a_version_check_is_recognised(line):
    assert VERSION_CHECK.search(line)


@pytest.mark.parametrize(
    ("capability", "name"),
    [
        ("accelerator_device_index", "accelerator.device_index"),
        ("accelerator_memory", "accelerator.memory_allocated"),
        ("accelerator_graph", "accelerator.Graph"),
        ("graph_exec_group", "utils.checkpoint.GraphExecGroup"),
    ],
)
def test_a_capability_is_absent_only_where_pytorch_lacks_it(capability, name):
    owner, _, attribute = name.rpartition(".")
    assert versions.has(capability) == hasattr(operator.attrgetter(owner)(torch), attribute)


def test_a_lazy_clone_copies_at_once_only_where_it_must():
    original = torch.arange(12.0, device="npu").view(3, 4)[1:, ::2]
    twin = original._lazy_clone()
    assert torch._C._is_cow_tensor(twin) == versions.has("copy_on_write")
    assert (twin.stride(), twin.storage_offset()) == ((4, 2), 4)
    assert twin.tolist() == [[4, 6], [8, 10]]
