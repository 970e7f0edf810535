"""What `model.js` promises besides right results."""

import json

import numpy as np
import pytest

from tests.export.exporting import lookup, partly_indices
from tests.onnx_models import VOCABULARY, floats, identity, parse
from tinyinfer.export.manifest import VERSION

pytestmark = pytest.mark.full


def test_a_warm_run_builds_nothing(exported):
    module = exported(lookup()).loaded()
    made = module.evaluate(
        """const inputs = { ids: [0], x: new Float32Array(1) }, made = [];
        await model.run(inputs);
        for (const name of Object.keys(GPUDevice.prototype).filter((name) => name.startsWith("create"))) {
            const create = model.device[name].bind(model.device);
            model.device[name] = (...given) => (made.push(name), create(...given));
        }
        await model.run(inputs);
        return made;"""
    )
    assert set(made) == {"createCommandEncoder"}


def test_overlapping_runs_from_one_array_keep_their_own_results(exported):
    results = (
        exported(identity(shape="[2]"))
        .loaded()
        .evaluate(
            """const x = new Float32Array(2);
        const outputs = await Promise.all([1, 2, 3].map((n) => model.run({ x: x.fill(n) })));
        await model.run({ x: x.fill(9) });
        return outputs.map(({ y }) => [...y]);"""
        )
    )
    assert results == [[1, 1], [2, 2], [3, 3]]


def test_plain_arrays_and_views_are_taken(exported):
    results = (
        exported(identity("int64", "[2]"))
        .loaded()
        .evaluate(
            """const inputs = [[-1, 2n ** 62n], new BigInt64Array([5n, 6n, 7n]).subarray(1)];
        return Promise.all(inputs.map(async (x) => String((await model.run({ x })).y)));"""
        )
    )
    assert results == [f"-1,{2**62}", "6,7"]


def test_bad_inputs_are_refused_and_the_model_goes_on(exported):
    module = exported(lookup(), {"ids": (1, 2)}).loaded()
    ids = 'Input "ids", int64[1,2],'
    for inputs, message in {
        "": f"TypeError: {ids} must be a BigInt64Array.",
        "{ ids: new Float32Array(2), x: [1, 1] }": f"TypeError: {ids} must be a BigInt64Array.",
        "{ ids: [1], x: [1, 1] }": f"RangeError: {ids} needs 2 values, not 1.",
        "{ ids: [1, 0.5], x: [1, 1] }": f"RangeError: {ids} cannot hold 0.5.",
        "{ ids: [1, 2n ** 63n], x: [1, 1] }": f"RangeError: {ids} cannot hold {2**63}.",
        "{ ids: [1, 2], x: [1, 1], mask: [] }": 'TypeError: The model has no input "mask".',
    }.items():
        assert module.rejection(f"model.run({inputs})") == message
    for index in (VOCABULARY, -VOCABULARY - 1):
        assert module.rejection(f"model.run({{ ids: [0, {index}], x: [1, 1] }})") == (
            f'RangeError: {ids} holds the index {index}, and node "Gather_0" has only {VOCABULARY} entries.'
        )
    assert (
        module.rejection(f"model.run({{ ids: [{VOCABULARY - 1}, {-VOCABULARY}], x: [1, 1] }})") == "no error"
    )


def test_only_the_part_of_an_input_that_indexes_is_checked(exported):
    module = exported(partly_indices()).loaded()
    outcomes = [module.rejection(f"model.run({{ x: Array(8).fill(0).with({at}, 5) }})") for at in range(8)]
    assert [at for at, outcome in enumerate(outcomes) if "index 5" in outcome] == [1, 3, 5, 7]
    assert outcomes.count("no error") == 4


def test_a_computed_index_is_refused_and_the_model_goes_on(exported):
    model = parse("(int32[2] x) => (float[2] y) { i = Add(x, x) y = Gather(table, i) }", table=floats(5))
    module = exported(model).loaded()
    assert module.rejection("model.run({ x: [0, 3] })") == (
        "RangeError: The run failed: node 'Gather_1': an index is out of range for 5 entries."
    )
    assert module.run({"x": np.int32([2, -1])})["y"].tolist() == floats(5)[[4, -2]].tolist()


def test_what_half_precision_cannot_hold_is_refused(exported):
    model = parse("(float[2, 8] x) => (float[2, 8] y) { h = MatMul(x, w) y = MatMul(h, w) }", w=floats(8, 8))
    module = exported(model, half=True).loaded()
    for scale in ("1e6", "1e-7"):
        assert module.rejection(f"model.run({{ x: Array(16).fill({scale}) }})").endswith(
            "--keep-fp32 MatMul_0."
        )
    assert module.rejection("model.run({ x: Array(16).fill(1) })") == "no error"


def test_progress_rises_from_nothing_to_all(exported, monkeypatch):
    monkeypatch.setattr("tinyinfer.export.pieces.PIECE_BYTES", 1000)
    module = exported(lookup())
    reports = module.evaluate(
        "const all = []; await load({ onProgress: (one) => all.push(one) }); return all"
    )
    total = sum(piece["bytes"] for piece in module.manifest["weights"])
    loaded = [report["loaded"] for report in reports]
    assert {report["total"] for report in reports} == {total}
    assert loaded == sorted(loaded) and (loaded[0], loaded[-1]) == (0, total) and len(loaded) > 3


def test_loading_can_be_cancelled(exported):
    module = exported(lookup())
    module.evaluate("window.stopper = new AbortController()")
    loading = "load({ signal: stopper.signal, onProgress: () => stopper.abort() })"
    assert module.rejection(loading).startswith("AbortError")


def test_the_files_may_lie_apart_from_the_module(exported, tmp_path):
    module = exported(lookup())
    (tmp_path / "out").rename(tmp_path / "moved")
    assert "out/model.json: status 404" in module.rejection("load()")
    assert module.rejection("load({ url: 'moved' })") == "no error"


def test_it_runs_in_a_worker(exported, tmp_path):
    (tmp_path / "worker.js").write_text(
        """import { load } from "./out/model.js";
        postMessage([...(await (await load()).run({ x: [1, 2] })).y]);"""
    )
    script = """const worker = new Worker("worker.js", { type: "module" });
        return new Promise((resolve, reject) => {
            [worker.onmessage, worker.onerror] = [({ data }) => resolve(data), reject];
        });"""
    assert exported(identity(shape="[2]")).evaluate(script) == [1, 2]


def test_destroy_ends_pending_and_later_runs(exported):
    module = exported(identity(shape="[1]")).loaded()
    destroyed = "Error: The model was destroyed."
    assert module.rejection("Promise.all([model.run({ x: [1] }), model.destroy()])") == destroyed
    assert module.rejection("model.run({ x: [1] })") == destroyed
    assert module.evaluate("return (await model.device.lost).reason") == "destroyed"


def test_a_lost_gpu_is_named(exported):
    module = exported(identity(shape="[1]")).loaded()
    module.evaluate("model.device.destroy(); await model.device.lost")
    assert "The GPU was lost" in module.rejection("model.run({ x: [1] })")


def test_damaged_files_are_named(exported, tmp_path):
    module = exported(lookup())
    (piece,) = (tmp_path / "out").glob("weights-*")
    whole = piece.read_bytes()
    for content in (whole[:-4], whole + b"more"):
        piece.write_bytes(content)
        module.evaluate(f"await fetch('out/{piece.name}', {{ cache: 'reload' }})")
        assert f"{piece.name} is damaged" in module.rejection("load()")
    for text in (json.dumps(module.manifest | {"version": VERSION + 1}), "<!doctype html>"):
        (tmp_path / "out" / "model.json").write_text(text)
        module.evaluate("await fetch('out/model.json', { cache: 'reload' })")
        assert "model.json is not the one for this model.js" in module.rejection("load()")
