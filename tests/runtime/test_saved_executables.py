"""A new engine stands for a new process here, since engines share nothing but the cache folder."""

import numpy as np
import onnx
import pytest

import tinyinfer as ti
from tests.compiler.test_linking import halving, taking
from tests.onnx_models import assert_same, classifier, encoder, floats, parse, reference, saved, tokens
from tests.processes import python
from tests.replay.models import models
from tinyinfer.compiler import CompileOptions
from tinyinfer.compiler.serialization import from_plain, to_plain
from tinyinfer.frontend import read_model
from tinyinfer.ir.stages import Stage
from tinyinfer.runtime import Specializer, checked_feeds, saved_executables

X = {"x": floats(2, 16)}
# Three stages, of which the last depends on two counts.
SELECTING = parse(
    """(float[n] x) => (float[k] y) {
        positive = Greater(x, zero)
        kept = Compress(x, positive)
        scaled = Mul(kept, two)
        large = Greater(scaled, two)
        chosen = Compress(scaled, large)
        y = Neg(chosen)
    }""",
    zero=np.float32(0),
    two=np.float32(2),
)
RECURRENT = parse(
    "(float[t, 1, 4] x) => (float[t, 1, 1, 8] y) { y = GRU<hidden_size = 8>(x, w, r) }",
    w=floats(1, 24, 4),
    r=floats(1, 24, 8) / 3,
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TINYINFER_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("TINYINFER_MODEL_CACHE_BYTES")
    return tmp_path / "executables"


def compiled(ctx, model, *runs, **options):
    """How many plans a new engine compiles for these runs, whose results are checked."""
    before, engine = ctx.stats.plans, ti.InferenceEngine(ctx, **options).load_model(model)
    for feeds in runs:
        results = engine.run(feeds)
        if options.get("precision") != "fp16":
            assert_same(results, reference(model, feeds))
    return ctx.stats.plans - before


def test_a_second_process_compiles_nothing(tmp_path):
    program = (
        "import sys, numpy as np, tinyinfer as ti; engine = ti.InferenceEngine().load_model(sys.argv[1]);"
        "print([engine.infer(np.arange(n, dtype='f')).tolist() for n in (3, 5)],"
        "engine.context.stats.plans > 0)"
    )
    path, result = saved(SELECTING, tmp_path / "model.onnx"), [[-4.0], [-4.0, -6.0, -8.0]]
    printed = [python("-c", program, path, PYTHONHASHSEED=seed).stdout for seed in "12"]
    assert printed == [f"{result} True\n", f"{result} False\n"]


@pytest.mark.parametrize(
    ("model", "runs"),
    [
        (encoder(), [tokens(1, 8), tokens(2, 9), tokens(3, 7)]),
        (SELECTING, [{"x": floats(n) * 2} for n in (20, 30, 40)]),
        (RECURRENT, [{"x": floats(n, 1, 4)} for n in (3, 5)]),
        (halving("most", stacks=True, most=9), taking(2, 5)),
    ],
    ids=["symbolic sizes", "graph breaks", "a recurrent layer", "a loop"],
)
def test_nothing_is_lowered_again(ctx, model, runs, monkeypatch):
    assert compiled(ctx, model, *runs)
    monkeypatch.delattr(Stage, "lower")
    assert not compiled(ctx, model, *runs)


def test_a_later_stage_compiles_after_earlier_ones_that_were_saved(ctx):
    first, second, third = (
        {"x": np.float32(x)} for x in ([2, 3, -1], [2, 3, 4, 5, -1], [2, 0.5, 0.5, 0.5, -1])
    )
    compiled(ctx, SELECTING, first, second)
    assert compiled(ctx, SELECTING, first, second, third) == 1


def test_a_first_plan_has_its_sizes_baked_in_whatever_is_saved(ctx):
    assert compiled(ctx, classifier(), X, {"x": floats(3, 16)}) == 2
    assert compiled(ctx, classifier(), {"x": floats(3, 16)}) == 1


@pytest.mark.parametrize("change", ["a weight", "a small weight", "an attribute", "an operator"])
def test_a_model_that_differs_is_not_taken_for_the_old(ctx, change):
    def model(weight=1, small=1, alpha=0.1, operator="Add"):
        body = f"m = MatMul(x, w) a = {operator}(m, b) y = LeakyRelu<alpha = {alpha}>(a)"
        weights = {"w": floats(16, 32) * weight, "b": np.float32(small)}
        return parse(f"(float[n, 16] x) => (float[n, 32] y) {{ {body} }}", **weights)

    changes = {"a weight": (2,), "a small weight": (1, 2), "an attribute": (1, 1, 0.5)}
    assert [compiled(ctx, model(), X) for _ in range(2)] == [1, 0]
    assert compiled(ctx, model(*changes.get(change, (1, 1, 0.1, "Sub"))), X) == 1


def test_small_constants_in_an_external_file_are_told_apart(ctx, tmp_path):
    """Only that file differs, and it holds no number that the other lacks."""
    for last in (2, 3):
        model = parse("(float[1] x) => (float[3] y) { y = Concat<axis = 0>(a, b, c) }")
        for name, value in zip("abc", (2, 3, last), strict=True):
            tensor = onnx.numpy_helper.from_array(np.float32([value]))
            model.graph.node.append(onnx.helper.make_node("Constant", [], [name], value=tensor))
        (folder := tmp_path / str(last)).mkdir()
        options = {"location": "data", "size_threshold": 0, "convert_attribute": True}
        path = saved(model, folder / "model.onnx", save_as_external_data=True, **options)
        assert ti.InferenceEngine(ctx).load_model(path).infer([0.0]).tolist() == [2, 3, last]


def test_layer_lists_are_told_apart_by_their_weights(ctx):
    before, x = ctx.stats.plans, floats(2, 16)
    for weight in (floats(8, 16), floats(8, 16), floats(8, 16, seed=1)):
        layers = {"version": 1, "layers": [{"type": "dense", "weight": weight}]}
        np.testing.assert_allclose(
            ti.InferenceEngine(ctx).load_model(layers).infer(x), x @ weight.T, atol=1e-5
        )
    assert ctx.stats.plans - before == 2


def test_options_limits_and_builds_have_their_own(ctx, portable_ctx, monkeypatch):
    assert compiled(ctx, classifier(), X) == 1
    assert compiled(portable_ctx, classifier(), X) == 1
    assert compiled(ctx, classifier(), X, precision="fp16") == 1
    assert compiled(ctx, classifier(), X, precision="fp16", keep_fp32=["Relu_1"]) == 1
    monkeypatch.setattr(saved_executables, "source_fingerprint", lambda *patterns: "another build")
    assert compiled(ctx, classifier(), X) == 1


def test_tuning_outdates_what_was_saved_before_it(ctx):
    model = parse("(float[n, 16] x) => (float[n, 16] y) { y = Softmax(x) }")
    assert compiled(ctx, model, X) == 1
    assert compiled(ctx, model, X, tune=True) > 2
    assert [compiled(ctx, model, X, tune=tune) for tune in (True, None, None, False)] == [0, 1, 0, 0]


def test_a_damaged_entry_is_a_miss(ctx, folder):
    compiled(ctx, classifier(), {"x": floats(3, 16)})
    (other,) = folder.iterdir()
    compiled(ctx, classifier(), X)
    (file,) = set(folder.iterdir()) - {other}
    whole = file.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in (0, 2, len(whole) - 1)]
    # One bit in the middle may only point to another copy of the same text, which is no damage.
    middle = len(whole) // 2
    overwritten = whole[:middle] + b"\xa5" * 16 + whole[middle + 16 :]
    for damaged in (b"", whole[:-9], b"\x91\x01", *flipped, overwritten, other.read_bytes()):
        file.write_bytes(damaged)
        assert [compiled(ctx, classifier(), X) for _ in range(2)] == [1, 0]


def test_the_folder_is_bounded_in_size(ctx, folder, monkeypatch):
    compiled(ctx, classifier(), X)
    room = 4 * sum(file.stat().st_size for file in folder.iterdir())
    monkeypatch.setenv("TINYINFER_MODEL_CACHE_BYTES", str(16 * room))
    monkeypatch.setattr(saved_executables, "_bytes_until_trim", 0)
    for batch in range(3, 12):
        compiled(ctx, classifier(), {"x": floats(batch, 16)})
        assert sum(file.stat().st_size for file in folder.iterdir()) <= room
    assert compiled(ctx, classifier(), {"x": floats(11, 16)}) == 0


def test_a_folder_that_cannot_be_written_only_costs_time(ctx, folder):
    folder.touch()
    assert [compiled(ctx, classifier(), X) for _ in range(2)] == [1, 1]


@pytest.mark.filterwarnings("ignore::tinyinfer.TinyInferWarning")
def test_a_name_that_cannot_be_saved_only_costs_time(ctx):
    model = {"version": 1, "layers": [{"type": "relu", "name": "cut \ud83d"}]}
    assert ti.InferenceEngine(ctx).load_model(model).infer([[-1.0, 2.0]]).tolist() == [[0, 2]]


def test_every_operators_executable_is_plain_data():
    for name, proto, runs in models():
        if (model := read_model(proto)).is_random or name.startswith("random"):
            continue
        specializer = Specializer.of(model, symbolic=True)
        for feeds in runs:
            executable = specializer.lower(checked_feeds(model, feeds, None)).compile(CompileOptions())
            plain = to_plain(executable, model.constants)
            read = from_plain(plain, model.constants)
            assert read.plan == executable.plan, name
            assert repr(to_plain(read, model.constants)) == repr(plain), name
