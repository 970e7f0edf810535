"""`tinyinfer batch` in one process."""

import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

import tinyinfer as ti
from tests.batch.jobs import (
    JOB,
    assert_results,
    job_of,
    make_job,
    report_in,
)
from tests.onnx_models import (
    classifier,
    floats,
    identity,
)
from tinyinfer.storage import read_file


def test_files_run_in_batches_and_each_result_has_its_name(expected, cli, batch_sizes):
    result = cli("batch", "classifier.onnx", "in", "-o", "out", "--batch-size", 4, "--device", "gpu")
    assert result.status == 0 and batch_sizes == [4, 4, 2]
    assert_results("out", expected)
    assert [row["input"] for row in report_in("out")] == list(expected)
    for row in report_in("out"):
        with np.load(f"out/{row['part']}") as part:
            assert part["inputs"][int(row["row"])] == row["input"]
            assert json.loads(row["outputs/scores"]) == part["outputs/scores"][int(row["row"]), 0].tolist()


def test_labels_can_be_added_to_a_finished_job(expected, cli):
    cli(*JOB)
    Path("labels.txt").write_text("\n".join("abcdefghij"))
    assert cli(*JOB, "--labels", "labels.txt", "--top", 2).json["done"] == 0
    best = [(name, "abcdefghij"[i]) for name, y in expected.items() for i in np.argsort(-y["scores"][0])[:2]]
    assert [(row["input"], row["label"]) for row in report_in("out")] == best


def test_bad_files_are_named_and_tried_again(expected, cli):
    Path("in/cut.npy").write_bytes(Path("in/00000.npy").read_bytes()[:-3])
    Path("in/empty.png").touch()
    np.save("in/narrow.npy", floats(3))
    result, bad = cli(*JOB), ["cut.npy", "empty.png", "narrow.npy"]
    assert (result.status, result.json["failed"]) == (1, 3)
    assert all(f"Failed: {name}" in result.err for name in bad)
    assert [row["input"] for row in report_in("out") if row["error"]] == bad
    assert_results("out", expected)
    shutil.copy("in/00000.npy", "in/cut.npy")
    assert cli(*JOB).json == {"version": 1, "inputs": 13, "done": 1, "already_done": 10, "failed": 2}
    assert_results("out", expected | {"cut.npy": expected["00000.npy"]})


def test_results_from_tables_carry_their_lines_and_nan_gives_no_class(cli):
    job_of(identity(shape="[n, 2]"), {"array.npz": {"x": np.float32([[1, 2]])}})
    Path("in/table.csv").write_text("a,b\n2,1\n\nnan,nan\n1,2\n")
    cli(*JOB)
    assert [row["line"] for row in report_in("out")] == ["", "[2, 4, 5]"]
    assert "hold NaN, and so give no class: 1" in cli(*JOB, "--top", 1).err
    rows = [(row["line"], row["class"], row["error"]) for row in report_in("out")]
    assert rows == [("", "1", ""), ("2", "0", ""), ("4", "", "the scores hold NaN"), ("5", "1", "")]


def test_a_file_of_no_items_has_a_row_and_no_class(cli):
    job_of(classifier(), {"empty.npz": {"x": floats(0, 16)}, "full.npz": {"x": floats(1, 16)}})
    assert cli(*JOB, "--top", 1).status == 0
    assert [(row["input"], row["rank"]) for row in report_in("out")] == [("empty.npz", ""), ("full.npz", "1")]


def test_decoding_runs_ahead_of_the_engine_but_not_far(tmp_path, cli, monkeypatch):
    make_job(tmp_path, 40)
    read, leads, run = [], [], ti.InferenceEngine.run
    third_file_is_read = threading.Event()

    def reading(location):
        read.append(location)
        if len(read) >= 3:
            third_file_is_read.set()
        return read_file(location)

    def running(engine, feeds):
        assert third_file_is_read.wait(60)
        leads.append(len(read) - len(leads))
        return run(engine, feeds)

    monkeypatch.setattr("tinyinfer.batch.worker.read_file", reading)
    monkeypatch.setattr(ti.InferenceEngine, "run", running)
    assert cli(*JOB, "--batch-size", 1).status == 0 and max(leads) == 3


@pytest.mark.parametrize("options", ["--workers 2", "--batch-size 0", "-o s3://bucket/out", "--adapter 0"])
def test_misuse_exits_with_2(options, cli):
    assert cli(*JOB, *options.split()).status == 2
