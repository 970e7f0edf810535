"""What an export holds, and what it leaves alone."""

import json
import sys

import numpy as np
import pytest

import tinyinfer as ti
from tests.export.exporting import AWKWARD_NAMES, DIGITS, awkwardly_named, export, lookup
from tests.onnx_models import VOCABULARY, classifier, encoder, floats, identity, parse
from tinyinfer.compiler import CompileOptions, compile_graph
from tinyinfer.errors import StorageError
from tinyinfer.export.manifest import VERSION
from tinyinfer.export.pieces import pieces_of
from tinyinfer.frontend import read_model
from tinyinfer.inputs.samples import sample_inputs


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def weight_bytes(manifest):
    return sum(piece["bytes"] for piece in manifest["weights"])


def test_it_holds_the_engines_plan_for_the_default_limits(tmp_path):
    export(encoder(), tmp_path, {"ids": (2, 5)})
    manifest = json.loads((tmp_path / "model.json").read_text())
    plan = compile_graph(
        sample_inputs(read_model(encoder()), {}, {"ids": (2, 5)}).specialized.graph, CompileOptions()
    ).plan

    status = len(plan.buffers)
    exported = [
        (manifest["shaders"][d["shader"]], tuple(x["buffer"] for x in d["bindings"] if x["buffer"] != status))
        for d in manifest["dispatches"]
    ]
    assert exported == [(dispatch.source, dispatch.buffers) for dispatch in plan.dispatches]
    assert [[limit["entries"] for limit in x["indices"]] for x in manifest["inputs"]] == [[VOCABULARY], []]
    assert set(contents(tmp_path)) == {"model.json", *manifest["files"]} >= {"index.html", "model.d.ts"}


def test_the_runtime_is_one_small_file_for_this_format(tmp_path):
    export(identity(), tmp_path)
    runtime = (tmp_path / "model.js").read_bytes()
    assert len(runtime) < 10_000 and b"import " not in runtime
    assert f"const VERSION = {VERSION};".encode() in runtime


def test_only_intermediate_values_may_exceed_a_binding(tmp_path):
    model = parse(
        "(float[n, 4] x) => (float[n, 8] y) { wide = MatMul(x, up) y = MatMul(wide, down) }",
        up=floats(4, 64),
        down=floats(64, 8),
    )
    assert export(model, tmp_path, {"x": (1 << 20, 4)})["limits"]["maxStorageBufferBindingSize"] <= 128 << 20
    with pytest.raises(ti.LimitError, match=r"cannot export.*output 'y', \[5000000, 8\].*134,217,728"):
        export(model, tmp_path, {"x": (5_000_000, 4)})


def test_fp16_halves_the_weights_in_core_wgsl(tmp_path):
    full, half = (export(DIGITS, tmp_path / str(half), half=half) for half in (False, True))
    assert weight_bytes(half) < 0.52 * weight_bytes(full)
    assert not any("enable " in shader for shader in half["shaders"])


def test_pieces_are_bounded_and_add_up_to_the_weights(monkeypatch):
    monkeypatch.setattr("tinyinfer.export.pieces.PIECE_BYTES", 16)
    weights = {3: np.arange(5, dtype=np.int8), 1: floats(3, 4).T, 4: floats(0), 7: floats()}
    rebuilt = dict.fromkeys(weights, b"")
    for piece in pieces_of(weights.items()):
        assert len(piece.data) == sum(part.bytes for part in piece.parts) <= 16
        data = bytes(piece.data)
        for buffer, offset, size in piece.parts:
            assert offset == len(rebuilt[buffer]) and size % 4 == 0
            rebuilt[buffer], data = rebuilt[buffer] + data[:size], data[size:]
    assert rebuilt == {n: x.tobytes() for n, x in weights.items()} | {3: weights[3].tobytes() + bytes(3)}


def test_names_reach_no_script_page_or_shader(tmp_path):
    manifest = export(awkwardly_named(), tmp_path / "awkward", name=AWKWARD_NAMES[0])
    export(identity(), tmp_path / "plain")
    awkward, plain = contents(tmp_path / "awkward"), contents(tmp_path / "plain")
    assert {name for name in plain if plain[name] != awkward[name]} == {"model.json", "model.d.ts"}
    assert all(
        f"  {json.dumps(name)}: Float32Array".encode() in awkward["model.d.ts"] for name in AWKWARD_NAMES
    )
    assert not any(name in shader for name in AWKWARD_NAMES for shader in manifest["shaders"])


def test_an_earlier_export_is_replaced_and_other_files_stay(tmp_path):
    export(classifier(), tmp_path / "site")
    (tmp_path / "site" / "app.js").write_bytes(b"mine")
    export(lookup(), tmp_path / "site")
    export(lookup(), tmp_path / "fresh")
    assert contents(tmp_path / "site") == contents(tmp_path / "fresh") | {"app.js": b"mine"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs modes and links")
def test_a_new_export_keeps_modes_and_links(tmp_path):
    export(classifier(), site := tmp_path / "site")
    (site / "model.json").rename(manifest := tmp_path / "manifest.json").chmod(0o600)
    (site / "model.json").symlink_to(manifest)
    before = manifest.read_bytes()
    export(lookup(), site)
    assert (site / "model.json").is_symlink() and manifest.read_bytes() != before
    assert manifest.stat().st_mode & 0o777 == 0o600


def test_a_folder_of_hidden_files_counts_as_empty(tmp_path):
    (tmp_path / ".nojekyll").write_bytes(b"mine")
    export(identity(), tmp_path)
    assert contents(tmp_path)[".nojekyll"] == b"mine" and (tmp_path / "model.js").exists()


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("index.html", "edited", "index.html has changes that a new export would lose"),
        ("model.d.ts", "edited", "model.d.ts has changes"),
        ("model.json", '{"layers": []}', "not an earlier export"),
        ("model.json", "[", "not an earlier export"),
        ("model.json", '{"format": "tinyinfer-export", "version": 99}', "a newer tinyinfer"),
    ],
)
def test_what_is_not_ours_is_never_replaced(tmp_path, file, text, message):
    export(identity(), tmp_path)
    (tmp_path / file).write_text(text)
    before = contents(tmp_path)
    with pytest.raises(StorageError, match=message):
        export(lookup(), tmp_path)
    assert contents(tmp_path) == before


def test_only_pieces_in_the_folder_are_ever_deleted(tmp_path):
    manifest = export(identity(), tmp_path / "site")
    (tmp_path / "notes.txt").write_text("mine")
    manifest["files"]["../notes.txt"] = ""
    (tmp_path / "site" / "model.json").write_text(json.dumps(manifest))
    export(identity(), tmp_path / "site")
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_failed_export_leaves_the_earlier_one(tmp_path, monkeypatch):
    def full_disk(constants):
        yield from pieces_of(constants)
        raise OSError(28, "No space left on device")

    export(classifier(), tmp_path)
    before = contents(tmp_path)
    monkeypatch.setattr("tinyinfer.export.folder.pieces_of", full_disk)
    with pytest.raises(StorageError, match="No space left"):
        export(lookup(), tmp_path)
    assert contents(tmp_path) == before


def test_a_tensor_beyond_the_default_limits_is_refused(tmp_path):
    model = parse("(float[n] x) => (float[n] y) { y = Relu(x) }")
    with pytest.raises(ti.TinyInferError, match=r"'x'.*at most 134,217,728"):
        export(model, tmp_path, {"x": (40_000_000,)})
