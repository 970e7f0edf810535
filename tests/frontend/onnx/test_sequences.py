"""Sequences inside a model, as exporters write `split`, `unbind` and lists that a loop appends to."""

import numpy as np
import pytest

import tinyinfer as ti
from tests.onnx_models import assert_same, floats, parse, reference

NUMBERS = {"zero": 0, "one": 1, "two": 2, "three": 3, "last": -1, "yes": True, "lengths": [1, 0, 3]}


def model_of(nodes):
    return parse(f"(float[n, 4] x) => (float[] y) {{ {nodes} }}", **NUMBERS)


def appending(each, source="pieces = SplitToSequence<keepdims = 0>(x)", first="SequenceEmpty()"):
    """A loop over `pieces`, whose body makes `longer` of `piece` and `so_far`. It leaves `all`."""
    return f"""{source}
        count = SequenceLength(pieces)
        first = {first}
        all = Loop(count, yes, first) <body = turn (int64 t, bool go, seq(float[]) so_far)
            => (bool on, seq(float[]) longer) {{
            on = Identity(go)
            piece = SequenceAt(pieces, t)
            {each}
        }}>
    """


APPEND = "longer = SequenceInsert(so_far, piece)"
MODELS = {
    "a short last piece": "s = SplitToSequence(x, three) y = SequenceAt(s, last)",
    "listed lengths": "s = SplitToSequence<axis = -1>(x, lengths) t = Identity(s) y = SequenceAt(t, two)",
    "unbind": "s = SplitToSequence<keepdims = 0>(x) y = ConcatFromSequence<axis = -1, new_axis = 1>(s)",
    "pieces side by side": "s = SplitToSequence<axis = 1>(x, two) y = ConcatFromSequence<axis = 0>(s)",
    "edits": """minus = Neg(x)
        size = Abs(x)
        a = SequenceConstruct(x, minus)
        b = SequenceInsert(a, size, last)
        c = SequenceErase(b, zero)
        y = ConcatFromSequence<axis = 1, new_axis = 1>(c)""",
    "across a cut and into a branch": """s = SplitToSequence<axis = 1>(x)
        sum = ReduceSum<keepdims = 0>(x)
        nought = Sub(sum, sum)
        positive = Greater(sum, nought)
        y = If(positive) <then_branch = a () => (float[] p) { p = SequenceAt(s, one) },
                          else_branch = b () => (float[] q) { q = SequenceAt(s, last) }>""",
    "stacked turns": appending(APPEND) + "y = ConcatFromSequence<axis = 1, new_axis = 1>(all)",
    "two tensors a turn": appending(
        "minus = Neg(piece) s = SequenceInsert(so_far, minus) longer = SequenceInsert(s, piece)"
    )
    + "y = SequenceAt(all, two)",
    "turns of different lengths": appending(
        APPEND, "pieces = SplitToSequence(x, three)", "SequenceConstruct(x)"
    )
    + "y = ConcatFromSequence<axis = 0>(all)",
    "turns that append nothing": appending("longer = Identity(so_far)", first="SequenceConstruct(x)")
    + "y = SequenceAt(all, last)",
    "a loop in a loop": appending(
        """longer = Loop(two, yes, so_far) <body = inner (int64 u, bool g, seq(float[]) had)
            => (bool h, seq(float[]) has) {
            h = Identity(g)
            number = Gather(piece, u)
            has = SequenceInsert(had, number)
        }>"""
    )
    + "y = ConcatFromSequence<axis = 0, new_axis = 1>(all)",
    "a function of each": """s = SplitToSequence(x, two)
        t = SequenceMap(s) <body = each (float[] a) => (float[] b) { b = Neg(a) }>
        y = SequenceAt(t, one)""",
    "turns of listed lengths": appending(APPEND, "pieces = SplitToSequence<axis = 1>(x, lengths)")
    + "y = ConcatFromSequence<axis = 1>(all)",
}


@pytest.mark.parametrize("name", MODELS)
def test_it_matches_onnx_runtime(name, engine):
    engine.load_model(model := model_of(MODELS[name]))
    for feeds in ({"x": floats(rows, 4)} for rows in (4, 6, 8)):
        assert_same(engine.run(feeds), reference(model, feeds))


def test_a_split_by_one_drops_its_axis_if_asked(engine):
    model, x = model_of("s = SplitToSequence<keepdims = 0>(x, one) y = SequenceAt(s, two)"), floats(3, 4)
    assert_same(engine.load_model(model).run({"x": x}), {"y": x[2]})


def test_a_loop_of_no_turns_appends_nothing(engine):
    model = model_of(appending(APPEND) + "length = SequenceLength(all) y = Cast<to = 1>(length)")
    assert engine.load_model(model).infer(np.zeros((0, 4), np.float32)) == 0


def test_further_lengths_need_no_plans(ctx):
    engine = ti.InferenceEngine(ctx).load_model(model_of(MODELS["stacked turns"]))
    for rows in (4, 5):
        engine.infer(floats(rows, 4))
    before = ctx.stats
    np.testing.assert_array_equal(engine.infer(floats(9, 4)), floats(9, 4).T)
    assert (ctx.stats.plans - before.plans, ctx.stats.readbacks - before.readbacks) == (0, 1)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = SplitToSequence(x)", "an input or output of sequence type"),
        (appending("longer = SequenceErase(so_far)") + "y = SequenceAt(all, zero)", "not only append"),
        (
            appending("p = SequenceAt(so_far, last) longer = SequenceInsert(so_far, p)")
            + "y = SequenceAt(all, zero)",
            "SequenceAt with a sequence that its loop carries",
        ),
        (
            """s = If(yes) <then_branch = a () => (seq(float[]) p) { p = SequenceEmpty() },
                            else_branch = b () => (seq(float[]) q) { q = SequenceEmpty() }>
               y = SequenceAt(s, zero)""",
            "If with a sequence",
        ),
    ],
)
def test_other_uses_are_refused_at_load(nodes, cause):
    with pytest.raises(ti.UnsupportedError, match=cause):
        ti.InferenceEngine(device="cpu").load_model(model_of(nodes))


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("s = SequenceConstruct(x) y = SequenceAt(s, two)", "position 2 is out of range"),
        ("s = SplitToSequence(x, lengths) y = SequenceAt(s, zero)", "cannot split axis 0"),
        ("s = SequenceEmpty() y = ConcatFromSequence<axis = 0>(s)", "the sequence is empty"),
        ("y = SequenceAt(x, zero)", "not a sequence"),
    ],
)
def test_a_misuse_is_named(nodes, cause):
    with pytest.raises(ti.TinyInferError, match=cause):
        ti.InferenceEngine(device="cpu").load_model(model_of(nodes)).infer(floats(3, 4))
