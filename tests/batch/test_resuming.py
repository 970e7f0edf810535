"""A job that runs again: what it redoes, what it keeps, and which folders it refuses."""

import os
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from tests.batch.jobs import (
    JOB,
    assert_results,
    make_job,
    report_in,
    results_in,
    start,
    wait_for_a_part,
)
from tests.onnx_models import (
    assert_same,
    classifier,
    identity,
    saved,
)


def test_a_changed_file_is_redone_and_a_deleted_ones_result_stays(expected, cli):
    cli(*JOB)
    np.save("in/00001.npy", np.load("in/00002.npy").astype(float))
    Path("in/00003.npy").unlink()
    assert cli(*JOB).json["done"] == 1
    assert_results("out", expected | {"00001.npy": expected["00002.npy"]})


class TestChanges:
    @pytest.fixture(autouse=True)
    def files_of_one_size_and_time(self, expected, cli):
        for path in Path("in").iterdir():
            os.utime(path, (0, 0))

    def swap(self, expected):
        a, b = Path("in/00001.npy"), Path("in/00002.npy")
        a.rename("aside"), b.rename(a), Path("aside").rename(b)
        return expected | {a.name: expected[b.name], b.name: expected[a.name]}

    def drop_the_digests(self):
        """Leaves the folder as tinyinfer wrote it before stamps had them."""
        for path in Path("out").glob("part-*.npz"):
            with np.load(path) as part:
                arrays = dict(part)
            stamps = [f"{Path('in', name).stat().st_size}-0" for name in arrays["inputs"]]
            np.savez(path, **arrays | {"stamps": stamps})

    def test_swapped_files(self, expected, cli):
        cli(*JOB)
        expected = self.swap(expected)
        assert cli(*JOB).json["done"] == 2
        assert_results("out", expected)

    @pytest.mark.parametrize("inputs", ["in", "in/00001.npy"])
    def test_a_file_rewritten_in_place(self, inputs, expected, cli):
        job = (*JOB[:2], inputs, *JOB[3:])
        cli(*job)
        shutil.copy2("in/00002.npy", "in/00001.npy")
        assert cli(*job).json["done"] == 1
        assert_same(results_in("out")["00001.npy"], expected["00002.npy"])

    @pytest.mark.skipif(sys.platform == "win32", reason="it records no time of change")
    def test_a_copy_is_read_once_and_not_run(self, cli, monkeypatch):
        cli(*JOB)
        shutil.copytree(Path("in").rename("original"), "in")
        assert cli(*JOB).json["done"] == 0
        monkeypatch.delattr("tinyinfer.batch.stamps.read_file")
        assert cli(*JOB).json["done"] == 0

    def test_on_a_web_server(self, expected, cli, serve):
        job = (*JOB[:2], serve("in"), *JOB[3:])
        cli(*job)
        shutil.copy("in/00002.npy", "in/00001.npy")
        assert cli(*job).json["done"] == 1
        assert_results("out", expected | {"00001.npy": expected["00002.npy"]})

    def test_stamps_without_digests_are_honoured_and_gain_them(self, expected, cli):
        cli(*JOB)
        self.drop_the_digests()
        assert cli(*JOB).json["done"] == 0
        expected = self.swap(expected)
        assert cli(*JOB).json["done"] == 2
        assert_results("out", expected)

    @pytest.mark.skipif(sys.platform == "win32", reason="it records no time of change")
    def test_stamps_without_digests_do_not_hide_a_swap(self, expected, cli):
        cli(*JOB)
        self.drop_the_digests()
        time.sleep(0.05)  # past a tick of the file system's clock
        expected = self.swap(expected)
        assert cli(*JOB).json["done"] == 2
        assert_results("out", expected)


def test_after_a_kill_the_same_command_goes_on(tmp_path, cli):
    expected = make_job(tmp_path, 2040)
    with start(tmp_path, *JOB[3:], "--batch-size", 1) as process:
        wait_for_a_part(tmp_path / "out", process)
        process.kill()
    kept = len(results_in("out"))
    assert 0 < kept < 2040 and not Path("out/results.csv").exists()
    assert cli(*JOB).json["already_done"] == kept
    assert_results("out", expected)
    assert [row["input"] for row in report_in("out")] == list(expected)


@pytest.mark.parametrize("renames", range(5))
def test_a_stop_before_any_rename_loses_and_doubles_nothing(renames, expected, cli, monkeypatch):
    """Renames are the only steps that change what a later run sees: job.json, three parts, results.csv."""
    monkeypatch.setattr("tinyinfer.batch.folder._MAX_FILES", 4)
    allowed, replace = iter(range(renames)), Path.replace

    def dying(path, target):
        if next(allowed, None) is None:
            shutil.copy(path, path.with_name(f".tinyinfer-{0:016}.partial"))
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", dying)
        assert cli(*JOB).status == 130
    assert cli(*JOB).status == 0 and not list(Path("out").glob(".*.partial"))
    assert_results("out", expected)


def test_hidden_files_of_others_are_kept(expected, cli):
    Path("out").mkdir()
    Path("out/.lock").write_text("mine")
    assert "neither empty nor" in cli(*JOB).err
    theirs = [Path("out/.lock").rename("out/.film.mkv.partial"), Path(f"out/.{0:016}.partial")]
    theirs[1].write_text("mine")
    assert cli(*JOB).status == 0 and [path.read_text() for path in theirs] == ["mine", "mine"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs modes and links")
def test_the_report_keeps_its_mode_and_its_link_through_a_later_run(expected, cli):
    cli(*JOB)
    Path("out/results.csv").rename("private.csv").chmod(0o600)
    Path("out/results.csv").symlink_to("../private.csv")
    shutil.copy("in/00000.npy", "in/more.npy")
    assert cli(*JOB).status == 0 and len(report_in("out")) == 11
    assert Path("out/results.csv").is_symlink() and Path("private.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(sys.platform != "win32", reason="other systems replace an open file")
def test_a_report_that_is_open_elsewhere_stops_the_job_before_it_changes_anything(expected, cli):
    cli(*JOB)
    np.save("in/00001.npy", np.load("in/00002.npy").astype(float))
    with Path("out/results.csv").open():
        assert "results.csv: another program has it open" in cli(*JOB).err
    assert_results("out", expected)
    assert cli(*JOB).json["done"] == 1


class TestRefusals:
    @pytest.fixture(autouse=True)
    def refused(self, expected, cli):
        def check(cause, *arguments):
            before = {path: path.read_bytes() for path in Path("out").glob("[!.]*")}
            result = cli(*arguments)
            assert result.status == 1 and cause in result.err
            assert {path: path.read_bytes() for path in Path("out").glob("[!.]*")} == before

        cli(*JOB)
        return check

    def test_other_options(self, refused):
        refused('precision was "fp32" and is now "fp16"', *JOB, "--precision", "fp16")
        refused("mean was null and is now [0.5]", *JOB, "--mean", "0.5")
        refused("inputs was", *JOB[:2], "in/*1.npy", *JOB[3:])

    def test_another_model_of_the_same_name(self, refused):
        saved(identity(), "classifier.onnx")
        refused("model was", *JOB)

    def test_other_weights_beside_the_same_model(self, refused, cli):
        shutil.rmtree("out")
        saved(classifier(), "classifier.onnx", save_as_external_data=True, location="weights")
        assert cli(*JOB).status == 0
        Path("weights").write_bytes(bytes(Path("weights").stat().st_size))
        refused("model was", *JOB)

    def test_a_second_writer(self, refused):
        with FileLock("out/.lock"):
            refused("another batch job", *JOB)

    def test_a_newer_version(self, refused):
        Path("out/job.json").write_text('{"version": 2, "model": ""}')
        refused("version 1", *JOB)

    def test_a_damaged_part(self, refused):
        Path("out/part-000000.npz").write_bytes(b"PK")
        refused("Delete it, and its inputs will be run again", *JOB)

    def test_a_folder_of_other_things(self, refused):
        refused("neither empty nor", *JOB, "-o", "in")

    def test_no_inputs(self, refused):
        refused("found no input file", *JOB[:2], "in/*.png", *JOB[3:])
        refused("cannot read", *JOB[:2], "absent", *JOB[3:])
