"""The ranks of a merged file are workers, as if each had a file of its own."""

import pytest

from tests.cli.conftest import cli  # noqa: F401
from tests.traces.build import as_json, columns, merged_rank
from tinyinfer import traces


def test_each_rank_has_its_own_events(make):
    ranks = make(merged_rank(0, 300), merged_rank(1, 800)).ranks()
    assert [one.memory_devices()[0].peak_allocated_bytes for one in ranks.values()] == [300, 800]
    means = traces.distributed(ranks).overlap.where(lambda row: row.step == "mean")
    assert columns(means, "worker", "computation_us", "overlap_us", "communication_us") == [
        ("[TP00] 100", 310, 0, 600),
        ("[TP01] 100", 810, 0, 100),
    ]


def test_one_rank_is_not_parted(make):
    assert make(merged_rank(0, 300)).ranks() == {}


@pytest.mark.parametrize("source", ["", "merged.json"])
def test_the_command_names_the_straggler_among_them(source, cli, tmp_path):  # noqa: F811
    (tmp_path / "merged.json").write_bytes(as_json(merged_rank(0, 300), merged_rank(1, 800)))
    worst = cli("report", tmp_path / source, "--view", "stragglers", "--format", "json").json[0]
    assert (worst["worker"], worst["caused_wait_us"], worst["doing"]) == ("merged [TP01] 100", 500, "gemm")
    assert "Waiting takes 25.0%" in cli("report", tmp_path / source, "--view", "stragglers").out
