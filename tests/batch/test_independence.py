"""Which models may run several samples at once."""

import warnings

import numpy as np
import pytest

import tinyinfer as ti
from tests.fuzz.graphs import random_model
from tests.onnx_models import assert_same, encoder, floats, parse, tokens
from tinyinfer.batch.stacking import Stacker

COUNT = 3
WEIGHTS = {
    **{name: np.array([n]) for n, name in enumerate(["a0", "a1", "a2"])},
    "zero": 0,
    "one": 1,
    "two": 2,
    "flat": [-1],
    "rows": [-1, 6],
    "back": [-1, 4, 6],
    "single": [1, 24],
    "w": floats(6, 6),
    "bias": floats(6),
    "kernel": floats(2, 4, 3),
    "table": floats(9, 1, 1),
    "picks": [3, 0],
    "gates": floats(1, 8, 6),
    "state": floats(1, 8, 2),
    "yes": True,
    "five": 5,
    "within": [1, 2],
    "half": np.float32(0.5),
}
SWAP = "Transpose<perm=[1,0,2]>"
BATCH = "s = Shape(x) n = Gather(s, zero)"
CAUSAL, KEYS = "Attention<q_num_heads=3, kv_num_heads=1, is_causal=1>", "k = Slice(x, a0, a2, a2)"
STEPS = f"{BATCH} r = Range(zero, n, one)"


def loop(trips, step):
    signature = "(int64 i, bool c, float[n, 4, 6] a) => (bool d, float[n, 4, 6] b)"
    return f"y = Loop({trips}, yes, x) <body = g {signature} {{ d = Identity(c) {step} }}>"


def branch(condition, then, otherwise, result="y"):
    def graph(side, body):
        return f"{side}_branch = g () => (float[n, 4, 6] {side}_y) {{ {side}_y = {body} }}"

    return f"{result} = If({condition}) <{graph('then', then)}, {graph('else', otherwise)}>"


INDEPENDENT = {
    "a product": "y = MatMul(x, w)",
    "a convolution and a pool": "c = Conv(x, kernel) y = GlobalAveragePool(c)",
    "rows merged with the batch": "r = Reshape(x, rows) m = MatMul(r, w) y = Reshape(m, back)",
    "the batch in the middle": f"t = {SWAP}(x) u = Softmax<axis=0>(t) y = {SWAP}(u)",
    "a token repeated for each sample": "s = Shape(x) e = Expand(half, s) y = Concat<axis=1>(e, x)",
    "fixed columns": "y = Gather<axis=2>(x, picks)",
    "the best of each row": "y, i = TopK(x, a2)",
    "a row that each sample picks": "i = ArgMax<axis=1>(x) y = GatherElements<axis=1>(x, i)",
    "a table repeated for each sample": "s = Shape(x) t = Expand(bias, s) i = ArgMax<axis=2>(x) "
    "y = GatherElements<axis=2>(t, i)",
    "each sample by its number": f"{STEPS} i = Unsqueeze(r, a1) y = GatherND(x, i)",
    "an assignment to a slice": "p = Slice(x, a0, a1, a1) s = Shape(p) i = Expand(one, s) "
    "y = ScatterElements<axis=1>(x, i, p)",
    "a running sum of each": "y = CumSum(x, two)",
    "a recurrent layer": f"t = {SWAP}(x) o = LSTM<hidden_size=2>(t, gates, state) "
    "y = Transpose<perm=[2,0,1,3]>(o)",
    "a loop": loop("two", "b = MatMul(a, w)"),
}
MIXING = {
    "dynamic quantisation": "q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)",
    "a peak of all": "m = ReduceMax(x) y = Div(x, m)",
    "a softmax down the batch": "y = Softmax<axis=0>(x)",
    "a running sum down the batch": "y = CumSum(x, zero)",
    "a product of samples": "f = Flatten(x) t = Transpose(f) g = MatMul(f, t) y = MatMul(g, f)",
    "a transpose that a reshape hides": "t = Transpose<perm=[1,0,2]>(x) y = Reshape(t, back)",
    "samples against samples": f"m = ReduceMax(x, within) t = {SWAP}(m) d = Sub(m, t) y = ReduceMax(d, a1)",
    "the first sample for all": "f = Slice(x, a0, a1, a0) y = Sub(x, f)",
    "samples in reverse": f"{STEPS} l = Sub(n, one) i = Sub(l, r) y = Gather(x, i)",
    "a sample that the data picks": "f = Flatten(x) i = ArgMax<axis=1, keepdims=0>(f) "
    "k = Min(i, one) j = Neg(k) y = Gather(x, j)",
    "the position in the batch": f"{STEPS} p = Gather(table, r) y = Add(x, p)",
    "the size of the batch": f"{BATCH} c = Cast<to=1>(n) y = Div(x, c)",
    "a slice at the size of the batch": f"{BATCH} b = Add(n, a0) e = Add(n, a1) y = Slice(x, b, e, a2)",
    "a branch on the size of the batch": f"{BATCH} c = Equal(n, one) " + branch("c", "Relu(x)", "Abs(x)"),
    "a branch on the data": "m = ReduceMax<keepdims=0>(x) c = Less(m, half) "
    + branch("c", "Neg(x)", "Abs(x)"),
    "a turn for each sample": f"{BATCH} " + loop("n", "b = MatMul(a, w)"),
    "a late turn that mixes": loop(
        "five", "e = Greater(i, two) " + branch("e", "Softmax<axis=0>(a)", "Abs(a)", "b")
    ),
    "a shape from the data": "y = NonZero(x)",
    "a batch of one only": "y = Reshape(x, single)",
    "random numbers": "r = RandomUniformLike(x) y = Mul(x, r)",
}


def model_of(body, opset=20):
    model = parse(f"(float[n, 4, 6] x) => (float[] y) {{ {body} }}", opset, **WEIGHTS)
    model.graph.output[0].ClearField("type")
    return model


def runs_for(model, items):
    """How many runs the items take, having checked that each gets what it does alone."""
    engine, alone = (ti.InferenceEngine(device="cpu", seed=0).load_model(model) for _ in range(2))
    runs, run = [], engine.run
    engine.run = lambda feeds: runs.append(feeds) or run(feeds)
    with warnings.catch_warnings(action="ignore", category=ti.TinyInferWarning):
        results = dict(Stacker(engine).run(items))
    for index, feeds in enumerate(items):
        assert_same(results[index], alone.run(feeds))
    return len(runs)


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("name", INDEPENDENT)
def test_samples_that_stay_apart_run_at_once(name, rows):
    assert (
        runs_for(model_of(INDEPENDENT[name]), [{"x": floats(rows, 4, 6, seed=n)} for n in range(COUNT)]) == 1
    )


@pytest.mark.parametrize("name", MIXING)
def test_samples_that_may_meet_run_alone_even_if_these_would_agree(name):
    assert runs_for(model_of(MIXING[name]), [{"x": -abs(floats(1, 4, 6))}] * COUNT) == COUNT


def test_a_transformer_runs_at_once():
    assert runs_for(encoder(), [tokens(1, 5)] * COUNT) == 1


@pytest.mark.parametrize(
    ("body", "runs"),
    [
        (f"{KEYS} y = {CAUSAL}(x, k, k)", 1),
        (
            f"{KEYS} m = ReduceMax<keepdims=0>(x, a2) "
            f"l = ArgMax<axis=1, keepdims=0>(m) y = {CAUSAL}(x, k, k, , , , l)",
            1,
        ),
        (f"{STEPS} {KEYS} y = {CAUSAL}(x, k, k, , , , r)", COUNT),
        (f"t = {SWAP}(x) k = Slice(t, a0, a2, a2) u = {CAUSAL}(t, k, k) y = {SWAP}(u)", COUNT),
    ],
    ids=["grouped heads", "lengths from the data", "lengths by position", "samples as positions"],
)
def test_attention_runs_at_once_unless_samples_meet(body, runs):
    assert runs_for(model_of(body, 24), [{"x": floats(1, 4, 6, seed=n)} for n in range(COUNT)]) == runs


def test_the_warning_names_the_node_where_samples_meet():
    engine = ti.InferenceEngine(device="cpu").load_model(
        model_of("a = Relu(x) [across] b = Softmax<axis=0>(a) y = Neg(b)")
    )
    with pytest.warns(ti.TinyInferWarning, match="node 'across' may mix samples"):
        list(Stacker(engine).run([{"x": floats(1, 4, 6)}] * COUNT))


def test_a_rare_shape_is_not_worth_a_proof():
    items = [tokens(1, length) for length in range(2, 12) for _ in range(2)]
    assert runs_for(encoder(), items) == 8 + 2 * 2


@pytest.mark.parametrize("seed", range(20))
def test_any_graph_gives_each_sample_its_own_result(seed):
    model, feeds = random_model(seed)
    items = [{name: x * np.float32(n - 1.5) for name, x in feeds(1).items()} for n in range(COUNT)]
    assert runs_for(model, items) in (1, COUNT)
