"""Weights are mapped from a copy of their file, which nothing that happens to the original can harm."""

import mmap
import os
import stat
import sys
import tracemalloc

import numpy as np
import onnx
import pytest

import tinyinfer as ti
from tests.onnx_models import floats, parse, saved
from tinyinfer.gpu import device_of, staging
from tinyinfer.ir import ops
from tinyinfer.ir.graph import constant
from tinyinfer.runtime import weights
from tinyinfer.storage import mapping

TABLE = floats(2048, 512)


@pytest.fixture(params=["kept", "too large to keep"])
def copies(request, tmp_path, monkeypatch):
    monkeypatch.setenv("TINYINFER_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TINYINFER_MODEL_CACHE_BYTES", "10M" if request.param == "kept" else "1M")
    return tmp_path / "cache" / "weights"


kept_copies = pytest.mark.parametrize("copies", ["kept"], indirect=True)


def rows_of(table):
    """The first plan folds the slice into its weight, so a plan for any length needs the table again."""
    return parse(
        """(float[n, 512] x) => (float[n, 512] y) {
            length = Shape<end = 1>(x)
            rows = Slice(table, zero, length)
            y = Add(x, rows)
        }""",
        table=table,
        zero=[0],
    )


def run_lengths(engine, table=TABLE):
    for length in (2048, 5, 9):
        np.testing.assert_array_equal(engine.infer(np.ones((length, 512), np.float32)), table[:length] + 1)


def test_weights_are_never_in_the_hosts_own_memory(ctx, copies, tmp_path):
    run_lengths(ti.InferenceEngine(ctx).load_model(path := saved(rows_of(TABLE), tmp_path / "model.onnx")))
    tracemalloc.start()
    try:
        engine = ti.InferenceEngine(ctx).load_model(path)
        assert tracemalloc.get_traced_memory()[1] < TABLE.nbytes / 4
        run_lengths(engine)
        assert tracemalloc.get_traced_memory()[0] < TABLE.nbytes / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("harm", ["cut", "overwritten", "removed"])
def test_the_file_may_change_after_loading(engine, copies, tmp_path, harm, external):
    path = saved(rows_of(TABLE), tmp_path / "model.onnx", save_as_external_data=external, location="data")
    engine.load_model(path)
    file = tmp_path / "data" if external else path
    if harm == "removed":
        file.unlink()
    else:
        file.write_bytes(bytes(100 if harm == "cut" else file.stat().st_size))
    run_lengths(engine)


@kept_copies
def test_a_file_is_copied_once(engine, copies, tmp_path):
    engine.load_model(path := saved(rows_of(TABLE), tmp_path / "model.onnx"))
    (copy,) = copies.iterdir()
    inode = copy.stat().st_ino
    run_lengths(engine.load_model(path))
    assert [file.stat().st_ino for file in copies.iterdir()] == [inode]
    assert sys.platform == "win32" or stat.S_IMODE(copies.stat().st_mode) == 0o700


def test_other_weights_of_the_same_size_and_time_are_seen(ctx, copies, tmp_path):
    first = ti.InferenceEngine(ctx).load_model(path := saved(rows_of(TABLE), tmp_path / "model.onnx"))
    status = path.stat()
    onnx.save(rows_of(-TABLE), path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    run_lengths(ti.InferenceEngine(ctx).load_model(path), -TABLE)
    run_lengths(first)


@kept_copies
@pytest.mark.parametrize("damaged", [b"", bytes(5 << 20)], ids=["empty", "zeros"])
def test_a_damaged_copy_is_made_again(ctx, copies, tmp_path, damaged):
    ti.InferenceEngine(device="cpu").load_model(
        path := saved(rows_of(TABLE), tmp_path / "model.onnx")
    ).destroy()
    (copy,) = copies.iterdir()
    copy.unlink()
    copy.write_bytes(damaged)
    run_lengths(ti.InferenceEngine(ctx).load_model(path))
    assert copy.read_bytes() == path.read_bytes()


@kept_copies
def test_another_model_may_run_while_a_copy_is_made_again(copies, tmp_path, monkeypatch):
    path = saved(rows_of(TABLE), tmp_path / "model.onnx")
    mapping.map_file(path)
    (copy,) = copies.iterdir()
    copy.write_bytes(bytes(5 << 20))
    monkeypatch.setattr(mapping, "trim", lambda *_: mapping.release_mapped_pages())  # as another thread may
    assert isinstance(mapping.map_file(path).obj, mmap.mmap)


def test_a_bound_that_is_no_size_is_refused_on_loading(copies, tmp_path, monkeypatch):
    monkeypatch.setenv("TINYINFER_MODEL_CACHE_BYTES", "lots")
    with pytest.raises(ti.InputError, match="TINYINFER_MODEL_CACHE_BYTES is 'lots'"):
        ti.InferenceEngine(device="cpu").load_model(saved(rows_of(TABLE), tmp_path / "model.onnx"))


@kept_copies
def test_the_copies_are_bounded_in_size(copies, tmp_path):
    for number in range(4):
        ti.InferenceEngine(device="cpu").load_model(saved(rows_of(TABLE), tmp_path / f"{number}.onnx"))
    assert len(list(copies.iterdir())) == 2


def test_weights_are_read_into_memory_where_there_is_no_cache_folder(ctx, copies, tmp_path):
    copies.parent.touch()
    engine = ti.InferenceEngine(ctx).load_model(path := saved(rows_of(TABLE), tmp_path / "model.onnx"))
    path.write_bytes(b"")
    run_lengths(engine)


def test_a_large_model_goes_through_staging_buffers_that_are_not_kept(ctx, monkeypatch):
    monkeypatch.setattr(weights, "_LARGE_MODEL_BYTES", 0)
    monkeypatch.setattr(staging, "PIECE", 1 << 16)
    arrays = {"large": TABLE, "odd": np.arange(7, dtype=np.uint8), "none": TABLE[:0]}
    arrays |= {f"row {number}": row for number, row in enumerate(TABLE[:40])}
    with device_of(ctx) as device:
        buffers = weights.Weights(device).upload({name: constant(x) for name, x in arrays.items()})
        assert not len(device.transfers.staging)
        for name, x in arrays.items():
            assert device.download([(buffers[name], x.nbytes)])[0].tobytes() == x.tobytes()


@kept_copies
def test_one_changed_byte_anywhere_is_seen_though_size_and_time_are_the_same(copies, tmp_path, monkeypatch):
    monkeypatch.setattr(mapping, "_THREADS", 3)
    monkeypatch.setattr(mapping, "_MIN_BYTES_PER_THREAD", 1)
    monkeypatch.setattr(weights, "_HASHED_BYTES", 1 << 20)
    path, data, digests = tmp_path / "data", bytearray(TABLE.tobytes() + b"odd"), set()
    for place in (0, 1, len(data) // 3 + 1, len(data) // 2, -1):
        data[place] ^= 1
        path.write_bytes(data)
        os.utime(path, (1, 1))
        mapped = mapping.map_file(path)
        assert mapped == data
        digests.add(weights.content_digest({"w": ops.Constant("w", np.frombuffer(mapped, np.uint8))}))
    assert len(digests) == 5
