"""Whether the job fits, and what holds the memory, against sizes worked out by hand."""

import json
import re

import pytest
import torch

from foothill.report import pages

MIB = 1 << 20
# The weight has 64 MiB, and each activation 256. A block has 512 bytes more than its tensor.
TRAINING = """import torch
layer = torch.nn.Linear(4096, 4096, bias=False).npu()
optimizer = torch.optim.AdamW(layer.parameters())
for _ in range(3):
    kept = [layer(torch.ones(16384, 4096, device="npu")).sum()]
    kept[0].backward()
    kept += [torch.ones(16384, 4096, device="npu") for _ in range(4)]  # <b>four</b>
    optimizer.step()
    optimizer.zero_grad()
    del kept
print(torch.npu.max_memory_allocated(), torch.npu.max_memory_reserved())
"""


def train(script, folder, *options, **keywords):
    (folder / "train.py").write_text(TRAINING)
    report = folder / "report.json"
    result = script(["--dry", "--report", report, *options], folder / "train.py", **keywords)
    return result, json.loads(report.read_text())


@pytest.fixture(scope="module")
def overfull(script, tmp_path_factory):
    return train(script, tmp_path_factory.mktemp("job"), "--memory", "1GiB", "--limits", "warn")


def test_the_peak_is_split_by_what_holds_it(overfull):
    result, report = overfull
    (card,) = report["dry"]["cards"]
    assert [card["peak_allocated"], card["peak_reserved"]] == [*map(int, result.stdout.split())]
    in_mib = {part: size // MIB for part, size in card["at_peak"].items()}
    assert [in_mib[part] for part in ("parameters", "gradients", "optimizer_state")] == [
        64,
        64,
        128,
    ]
    assert sum(card["at_peak"].values()) == card["peak_reserved"]
    largest = card["lines"][0]
    assert (largest["line"], largest["tensors"], largest["bytes"] // MIB) == (7, 4, 1024)
    assert max(sum(point[:4]) for point in card["timeline"]) == card["peak_allocated"]
    assert [step["flops"] for step in card["steps"]] == [2 * 2 * 16384 * 4096 * 4096] * 3


def test_a_long_run_has_a_short_timeline_in_the_right_order(script, tmp_path):
    source = "import torch; kept = [torch.empty(1, device='npu') for _ in range(5000)]"
    assert "It fits" in script(["--dry", "--report", tmp_path / "report.json"], "-c", source).stderr
    (card,) = json.loads((tmp_path / "report.json").read_text())["dry"]["cards"]
    assert [point[3] for point in card["timeline"]] == list(range(8 * 512, 5001 * 512, 8 * 512))


def test_under_limits_warn_it_goes_on_and_says_how_much_it_needs(overfull):
    result, report = overfull
    assert not report["dry"]["fits"] and report["format_version"] == 1
    assert result.stderr.count("this is a dry run") == result.stderr.count("NPU out of memory") == 1
    assert re.search(
        r"does not fit: it needs 1\.\d+ GiB, \d+ MiB more than the 1\.00 GiB", result.stderr
    )
    assert "workspace and HCCL's buffers" in result.stderr


def test_the_pages_show_the_answer(overfull):
    _, report = overfull
    page = pages.render(report, ".html")
    assert "It does not fit" in page and page.count("<path class=") == 5
    assert "&lt;b&gt;four" in page and "<b>four" not in page
    assert "optimizer state" in pages.render(report, ".md")


def test_a_full_card_stops_the_run_as_ever(script, tmp_path):
    result, report = train(script, tmp_path, "--memory", "1GiB", check=False)
    assert result.returncode == 1 and "torch.OutOfMemoryError" in result.stderr
    assert "no room for 258 MiB more. With --limits warn" in result.stderr
    assert report["dry"]["cards"][0]["at_peak"]["gradients"] // MIB == 64


def test_a_run_that_failed_is_not_said_to_fit(python):
    source = """
        import foothill
        foothill.enable(dry=True)
        import torch
        torch.ones(1 << 30, device="npu").no_such_method()
    """
    error = python(source, options=None, check=False).stderr
    assert "No answer: the command failed. Until then, its peak was 4.00 GiB" in error


def test_an_out_of_memory_error_names_the_largest_holders_in_any_run():
    parameter = torch.nn.Parameter(torch.empty(3 << 28, device="npu"))
    parameter.grad = torch.empty_like(parameter)
    cache = torch.empty(1 << 30, device="npu")
    with pytest.raises(torch.OutOfMemoryError) as caught:
        cache.new_empty(1 << 40)
    text = str(caught.value)
    del parameter, cache, caught
    torch.npu.empty_cache()
    assert re.search(r"holders of npu:0 are\n +4\.00 GiB  allocated at .*test_dry_answer.py", text)
    assert re.search(r"3\.0\d GiB  parameters", text) and re.search(r"3\.0\d GiB  gradients", text)
