"""Races that are real and stop no run: dropped downloads, and the list of known findings."""

import json
import textwrap

import pytest
import torch

from foothill import RaceError
from foothill._base.known_findings import KNOWN_FINDINGS
from foothill.report import pages


def download_on(side, source, target=None):
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        if target is None:
            return source.to("cpu", non_blocking=True)
        return target.copy_(source, non_blocking=True)


def test_the_source_of_a_dropped_download_may_be_overwritten_or_reused(side):
    x, y = torch.ones(4).npu(), torch.ones(4).npu()
    download_on(side, x)
    download_on(side, y)
    address = y.data_ptr()
    del y
    assert x.zero_().tolist() == [0] * 4
    download_on(side, x)
    assert torch.zeros(4, device="npu").data_ptr() == address


def test_it_is_a_race_while_the_target_can_be_read(side):
    x, y = torch.ones(4).npu(), torch.ones(2).npu()
    host = download_on(side, x)
    download_on(side, y, host[:2])
    with pytest.raises(RaceError, match="aten::copy_"):
        x.zero_()


def test_it_is_a_race_if_the_target_went_back_to_the_card(side):
    x = torch.ones(4).npu()
    with torch.npu.stream(side):
        torch.npu.synchronize()
        x.to("cpu", non_blocking=True).to("npu", non_blocking=True)
    with pytest.raises(RaceError, match="aten::copy_"):
        x.zero_()


def test_a_known_finding_covers_its_function_only_and_is_reported(python, tmp_path):
    known = KNOWN_FINDINGS[0]
    module = tmp_path / known.file
    module.parent.mkdir(parents=True)
    upload = "def {}(host):\n    host.to('npu', non_blocking=True)\n"
    module.write_text(upload.format(known.function) + upload.format("other"))
    program = f"""
        import runpy, torch, foothill
        functions, host = runpy.run_path({str(module)!r}), torch.zeros(4).pin_memory()
        for name in ({known.function!r}, "other"):
            functions[name](host)
            host.add_(1)
            try:
                torch.npu.synchronize()
            except foothill.RaceError:
                print(name)
        """
    report = tmp_path / "report.json"
    assert python(textwrap.dedent(program), ["--report", report]).stdout == "other\n"
    data = json.loads(report.read_text())
    assert [(each["line"], each["detail"]) for each in data["known"]] == [(2, known.reason)]
    assert len(data["races"]) == 1
    assert "Known races (1)" in pages.render(data, ".md")
    del data["known"]  # As earlier releases wrote it.
    assert all("Known races" not in pages.render(data, suffix) for suffix in (".md", ".html"))
