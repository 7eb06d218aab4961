"""One rank that stands for all, and all ranks of a dry run."""

import json

import pytest

from foothill._base import options
from foothill._startup import activation


def by_rank(result):
    return dict(map(json.loads, result.stdout.splitlines()))


def test_a_standing_rank_gets_what_it_would_from_peers_like_itself(script):
    real = by_rank(script(["--devices", "4"], "dry_ranks.py", "alike", 4))
    alone = script(["--dry", "--world-size", "4", "--rank", "3"], "dry_ranks.py", "alone", 4)
    assert by_rank(alone) == {3: real[3]}
    assert "npu:0 of rank 3 of 4" in alone.stderr


def test_ranks_that_differ_all_run_and_move_only_small_tensors(script):
    assert by_rank(script(["--dry", "--devices", "2"], "dry_ranks.py", "pipeline", 2)) == {
        0: "done",
        1: "done",
    }


def test_the_launchers_variables_are_set():
    variables = activation.environment({"dry": True, "world_size": 20, "rank": 11, "devices": 8})
    names = ("FOOTHILL_DRY", "WORLD_SIZE", "RANK", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK")
    assert [variables[name] for name in names] == ["1", "20", "11", "3", "8", "1"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"world_size": 8}, "--world-size needs --dry"),
        ({"dry": True, "world_size": 8, "rank": 8}, "--rank is 8, and needs a --world-size above"),
        ({"dry": True, "rank": 1}, "--rank is 1, and needs a --world-size above"),
        ({"dry": True, "world_size": 0}, "--world-size must be a whole number from 1"),
        ({"dry": "perhaps"}, "--dry must be 1 or 0"),
        ({"dry": True, "dry_above": "0"}, "--dry-above must be a size of at least 1 byte"),
        ({"dry": True, "driver": "cann"}, "--dry needs the emulator"),
    ],
)
def test_options_that_make_no_sense_are_refused(given, message):
    with pytest.raises(options.OptionError, match=message):
        options.resolve(given)


def test_a_projects_cluster_applies_to_its_dry_runs_only(tmp_path):
    file = tmp_path / "pyproject.toml"
    file.write_text("[tool.foothill]\nworld_size = 64\n")
    assert options.resolve({"config": file}).world_size is None
    assert options.resolve({"config": file, "dry": True}).world_size == 64
