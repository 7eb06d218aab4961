"""Names and output stay text, in every form that they are written in."""

import runpy
import shlex
from xml.etree import ElementTree

from markdown_it import MarkdownIt
from suite_support import SAMPLES, SUMMARY, Run

NAMES = runpy.run_path(str(SAMPLES / "hazards/test_names.py"))["NAMES"]
IDS = [f"test/test_names.py::test_named[{name}]" for name in NAMES]


def test_in_json(hazards):
    assert [hazards[nodeid]["status"] for nodeid in IDS] == ["failed"] * len(IDS)


def test_in_xml(hazards):
    paths = hazards.folder.glob("junit_xmls/*test_named*")
    names = {ElementTree.parse(path).find(".//testcase").get("name") for path in paths}
    assert names == {f"test_named[{name}]" for name in NAMES}


def test_in_markdown(hazards):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    blocks = parser.parse((hazards.folder / f"{SUMMARY}.md").read_text())
    inline = [token for block in blocks for token in block.children or ()]
    assert {token.type for token in inline} == {"text"}
    assert {nodeid for nodeid in IDS if len(nodeid) < 300} <= {token.content for token in inline}


def test_in_file_names(hazards):
    for folder in ("cases_logs", "junit_xmls"):
        names = [path.name for path in (hazards.folder / folder).iterdir()]
        assert len(names) == len(hazards.cases)
        assert all(shlex.quote(name) == name and len(name) < 255 for name in names)


def test_on_the_terminal(hazards):
    assert all(line.isprintable() for line in hazards.printed.split("\n"))
    assert "\n::error::" not in hazards.printed  # GitHub would take it for a command.


def test_the_recorded_command_runs_that_case_alone(hazards, command, tmp_path):
    (nodeid,) = (nodeid for nodeid in IDS if "touch hit" in nodeid)
    command("bash", "-c", hazards[nodeid]["command"] + " --exit-zero", cwd=tmp_path)
    assert [case["nodeid"] for case in Run(tmp_path / "rerun-reports").cases] == [nodeid]
    assert not [*tmp_path.rglob("hit"), *hazards.folder.parent.rglob("hit")]
