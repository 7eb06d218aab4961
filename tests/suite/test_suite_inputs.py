"""Results that the suite is handed: JUnit XML in any encoding, and baselines, whole or broken."""

import gc
import re
import shutil

import pytest
from suite_support import SAMPLES, SUMMARY, write_shard

from foothill.suite import arguments, junit
from foothill.suite.errors import SuiteError
from foothill.suite.report import command, earlier

XML = """<?xml version="1.0" encoding="{encoding}"?>
<testsuite><testcase classname="test_a" name="test_one[{word}]"/>
<testcase classname="test_a" name="test_two"><failure message="{word}">{word}</failure></testcase>
</testsuite>
"""
WHOLE = XML.format(encoding="utf-8", word="x")
OLD, OTHER = "test/test_x.py::test_old", "test/test_y.py::test_other"
BY_FILE = "regular_cases_results_by_file.jsonl"


@pytest.mark.parametrize(
    ("declared", "codec", "word"),
    [
        ("GBK", "gbk", "不同"),
        ("gb2312", "gb2312", "不同"),
        ("GB18030", "gb18030", "不同"),
        ("Big5", "big5", "不同"),
        ("Shift_JIS", "shift_jis", "表示"),
        ("Windows-31J", "cp932", "①表"),
        ("EUC-KR", "euc_kr", "다름"),
        ("utf8", "utf-8", "不同"),
        ("latin-1", "latin-1", "é"),
        ("windows-1252", "cp1252", "€"),
        ("cp437", "cp437", "é"),
        ("UTF-8", "utf-8-sig", "不同"),
        ("UTF-16", "utf-16", "不同"),
        ("UTF-16", "utf-16-be", "不同"),
        ("UTF-32", "utf-32", "不同"),
        ("utf-8", "utf-16", "不同"),  # As PowerShell's `>` saves it.
    ],
)
def test_junit_xml_gives_the_same_cases_in_any_encoding(declared, codec, word, tmp_path):
    word *= 300
    path = tmp_path / "results.xml"
    path.write_text(XML.format(encoding=declared, word=word), encoding=codec)
    results, logs = junit.read([path])
    assert [(result.nodeid, result.status, result.message) for result in results] == [
        (f"test/test_a.py::test_one[{word}]", "passed", ""),
        ("test/test_a.py::test_two", "failed", word),
    ]
    assert logs == {"test/test_a.py::test_two": word}


@pytest.mark.parametrize("declared", ["ANSI", "hex"])
def test_an_unknown_encoding_is_refused(declared, tmp_path):
    (path := tmp_path / "results.xml").write_text(XML.format(encoding=declared, word="x"))
    with pytest.raises(SuiteError, match=f"results.xml declares the encoding '{declared}'"):
        junit.read([path])


@pytest.fixture
def run(tmp_path, request, monkeypatch):
    """An earlier run: two shards in `shards`, their report in `report`, and JUnit XML in `xml`."""
    request.addfinalizer(gc.enable)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    monkeypatch.chdir(tmp_path)
    write_shard(tmp_path / "shards", "reg-1", {OLD: "failed"})
    write_shard(tmp_path / "shards", "reg-2", {OTHER: "passed"})
    flags = ["report", "--reports-root=shards", f"--output-json=report/{SUMMARY}.json"]
    command.report(arguments.parser().parse_args(flags))
    (tmp_path / "xml").mkdir()
    for name in ("a.xml", "b.xml"):
        (tmp_path / "xml" / name).write_text(WHOLE)
    return tmp_path


def cut(path):
    path.write_bytes(path.read_bytes()[:-20])


def drop_last_line(path):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))


def holding(content):
    return lambda path: path.write_text(content)


def totals_only(path):
    path.rename(path.with_name(path.name.replace("cases", "stats"))).write_text('{"total": 1}')


def renamed(path):
    (path.parent / BY_FILE).rename(path)


def as_it_is(path):
    pass


@pytest.mark.parametrize(
    ("baseline", "culprit", "damage"),
    [
        ("xml/b.xml", "xml/b.xml", cut),
        ("xml/b.xml", "xml/b.xml", holding("")),
        ("xml/b.xml", "xml/b.xml", holding("<coverage/>")),
        ("xml/b.xml", "xml/b.xml", holding(XML.format(encoding="ANSI", word="x"))),
        ("xml/b.xml", "xml/b.xml", holding(XML.format(encoding="ascii", word="é"))),
        ("xml", "xml/b.xml", cut),
        ("shards", "shards/shard_reg-1_cases.json", cut),
        ("shards", "shards/shard_reg-1_cases.json", holding('{"format_version": 2}')),
        ("shards", "shards/shard_reg-1_cases.json", totals_only),
        ("shards", "shards", lambda path: holding('{"cases": [1]}')(min(path.iterdir()))),
        ("shards/shard_reg-1_cases.json", "shards/shard_reg-1_cases.json", cut),
        ("report", f"report/{BY_FILE}", cut),
        ("report", f"report/{BY_FILE}", drop_last_line),
        ("report", f"report/{BY_FILE}", holding("")),
        (f"report/{SUMMARY}.json", f"report/{SUMMARY}.json", cut),
        ("report/other.json", "report/other.json", holding("{}")),
        (f"report/{SUMMARY}.md", f"report/{SUMMARY}.md", as_it_is),
        (f"report/{SUMMARY}.html", f"report/{SUMMARY}.html", as_it_is),
        ("report/nightly.jsonl", "report/nightly.jsonl", renamed),
        ("absent", "absent", as_it_is),
    ],
)
def test_a_baseline_with_an_unreadable_part_is_refused_by_name(run, baseline, culprit, damage):
    damage(run / culprit)
    names = f"baseline {re.escape(str(run / baseline))}: .*{re.escape(str(run / culprit))}"
    with pytest.raises(SuiteError, match=names):
        earlier.baseline(run / baseline)


def test_the_refusal_has_exit_code_2_and_writes_no_report(run, suite):
    cut(run / "xml/b.xml")
    done = suite("report", "--reports-root=shards", "--baseline=xml", code=2, cwd=run)
    assert "xml/b.xml is broken" in done.stderr
    assert not list((run / "shards").glob(f"{SUMMARY}.*"))


def test_other_xml_beside_a_report_does_not_hide_it(run):
    (run / "report/coverage.xml").write_text("<coverage/>")
    assert earlier.baseline(run / "report") == {OLD: True, OTHER: False}


def test_an_interrupted_run_is_a_baseline_with_a_warning(tmp_path, capsys):
    shutil.copytree(SAMPLES / "format_1", tmp_path / "old")
    assert sorted(earlier.baseline(tmp_path / "old").values()) == [False, False, False, True]
    assert "shard reg-2 of the earlier run" in capsys.readouterr().err


def test_durations_leave_out_a_broken_part_with_a_warning(run, capsys):
    cut(run / "shards/shard_reg-1_cases.json")
    assert earlier.durations(run / "shards") == {OTHER: 0.5}
    assert "shard_reg-1_cases.json" in capsys.readouterr().err
