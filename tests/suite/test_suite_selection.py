"""Which files are found, which shard and which card each case gets, and what flags are refused."""

import random

import pytest
from suite_support import SAMPLES, load, write_shard

from foothill.suite import discovery, sharding, target
from foothill.suite.cases import Case
from foothill.suite.errors import SuiteError

PROJECT = SAMPLES / "project"
CASES = [Case(f"test/test_{number % 7}.py", f"test_{number}") for number in range(503)]


def test_discover(suite, tmp_path):
    (tmp_path / "rules.yml").write_text("blacklist: [test_b*]")
    flags = ("--case-paths-config=rules.yml", "--metadata-output=counts.json")
    listed = suite("discover", "--test-dir", PROJECT, *flags, cwd=tmp_path).stdout
    assert listed.split() == ["test/nn/test_layers.py", "test/test_cards.py"]
    counts = load(tmp_path / "counts.json")
    assert [counts[key] for key in ("total_files", "type_selected", "rules_excluded")] == [5, 4, 2]
    listed = suite("discover", "--test-dir", PROJECT, "--test-type=distributed").stdout
    assert listed.split() == ["test/distributed/test_ranks.py"]


def test_files_are_named_as_people_type_them():
    names = f" test_cards, test/nn/test_layers.py,nn\\test_layers,{PROJECT}/test_cards.py,"
    assert discovery.named_files(PROJECT, names) == ["test/nn/test_layers.py", "test/test_cards.py"]
    with pytest.raises(SuiteError, match="no such file"):
        discovery.named_files(PROJECT, "../hangs/test_hangs")


def test_shards_are_slices_that_do_not_depend_on_the_order():
    shards = sharding.split(random.Random(0).sample(CASES, len(CASES)), 5, {})
    assert [len(shard) for shard in shards] == [101, 101, 101, 100, 100]
    assert [case for shard in shards for case in shard] == sorted(CASES)


@pytest.mark.parametrize("seed", range(5))
def test_durations_balance_the_shards(seed):
    generator = random.Random(seed)
    durations = {c.nodeid: generator.expovariate(0.05 if "0" in c.file else 1) for c in CASES}
    shards = sharding.split(CASES, 5, durations)
    loads = [sum(durations[case.nodeid] for case in shard) for shard in shards]
    assert max(loads) < 1.03 * min(loads)
    assert sorted(case for shard in shards for case in shard) == sorted(CASES)
    assert shards == sharding.split(CASES[::-1], 5, durations)


def test_collect_balances_by_an_earlier_run(suite, tmp_path):
    ids = [f"test/test_cards.py::test_has_one_card[{number}]" for number in range(4)]
    earlier = {id: {"status": "passed", "duration": 9 if id == ids[1] else 1} for id in ids}
    write_shard(tmp_path / "earlier", "reg-1", earlier)
    (tmp_path / "rules.yml").write_text("whitelist: [test_cards.py]")
    flags = ("--case-paths-config=rules.yml", "--durations=earlier", "--regular-shards=2")
    suite("collect", "--test-dir", PROJECT, "--output-dir=.", *flags, cwd=tmp_path)
    first = load(tmp_path / "regular_cases_shard_1.json")
    assert first["cases"] == [{"nodeid": ids[1], "file": "test/test_cards.py"}]


def test_workers_take_the_visible_cards_in_turn(monkeypatch):
    def turns(count):
        chosen = target.Target("npu", "Ascend910B2", count)
        return "".join(chosen.with_one_card(turn)["ASCEND_RT_VISIBLE_DEVICES"] for turn in range(5))

    monkeypatch.delenv("ASCEND_RT_VISIBLE_DEVICES", raising=False)
    assert turns(4) == "01230"
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "2,5")
    assert turns(2) == "25252"


def test_an_npu_that_is_present_is_used(suite, tmp_path):
    (tmp_path / "torch_npu.py").write_text(
        "import sys, foothill\n"
        "itself = sys.modules.pop(__name__)\n"
        "foothill.enable(devices=3, chip='310p')\n"
        "import torch_npu\n"
    )
    printed = suite("device", env={"PYTHONPATH": str(tmp_path)}).stdout
    assert printed == "npu (3 x Ascend310P3) works\n"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("run --test-dir=.", "--cases-json or --test-files"),
        ("run --test-dir=. --test-files=test_absent", "'test_absent'"),
        ("run --test-dir=. --cases-json=test_cards.py", "test_cards.py, line 1"),
        ("check --max-workers=1025", "from 1 to 1024"),
        ("check --timeout=nan", "seconds above 0"),
        ("check --limits=maybe", "--limits must be"),
        ("check absent", "absent does not exist"),
        ("collect --test-dir=. --output-dir=x --regular-shards=1001", "from 1 to 1000"),
        ("report --reports-root=. --shard-matrix-json=reg-1", "takes a JSON list"),
    ],
)
def test_bad_flags_are_refused(suite, flags, words):
    assert words in suite(*flags.split(), code=2, cwd=PROJECT).stderr
