import json

import numpy as np
import onnx.parser
import pytest

import tinyinfer as ti
from tests.onnx_models import assert_same, parse, reference
from tinyinfer.engine import tune_again
from tinyinfer.gpu import device_of

SOFTMAX = onnx.parser.parse_model(
    '<ir_version: 9, opset_import: ["": 18]> g (float[3, 40] x) => (float[3, 40] y) { y = Softmax(x) }'
)
X = np.linspace(-2, 2, 120, dtype=np.float32).reshape(3, 40)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TINYINFER_CACHE_DIR", str(tmp_path))
    return tmp_path / "tuning"


def plans_for_a_first_run(ctx, tune):
    before = ctx.stats.plans
    y = ti.InferenceEngine(ctx, tune=tune).load_model(SOFTMAX).infer(X)
    np.testing.assert_allclose(y, np.exp(X) / np.exp(X).sum(1, keepdims=True), 1e-5)
    return ctx.stats.plans - before


def variant_in_use(ctx, tune):
    runner = ti.InferenceEngine(ctx, tune=tune).load_model(SOFTMAX)._current().runner
    return runner.plan_for({"x": X}).loaded.program.plan.dispatches[0].variant


def test_variants_are_timed_once(any_ctx, cache):
    assert plans_for_a_first_run(any_ctx, tune=True) > 2
    (file,) = cache.iterdir()
    assert json.loads(file.read_text())["version"] == 1
    assert plans_for_a_first_run(any_ctx, tune=True) == 1


def test_nothing_is_timed_or_written_by_default(ctx, cache):
    assert plans_for_a_first_run(ctx, tune=None) == 1
    assert not cache.exists()


def test_the_kernels_of_a_loop_that_has_ended_are_timed_at_work(ctx, monkeypatch):
    model = parse(
        """(float[3, 40] x, bool go) => (float[3, 40] y) {
            y = Loop(, go, x) <body = g (int64 i, bool on, float[3, 40] a) => (bool again, float[3, 40] b) {
                b = Softmax(a)
                again = Not(on)
            }>
        }"""
    )
    device, gates = device_of(ctx), {}
    bind_group = device.bind_group

    def noting_gates(dispatch, buffers, *rest):
        if dispatch.gate is not None:
            gates[dispatch.source] = buffers[-1]  # the launches that are timed are bound last
        return bind_group(dispatch, buffers, *rest)

    monkeypatch.setattr(device, "bind_group", noting_gates)
    assert tune_again(ti.InferenceEngine(ctx).load_model(model), {"x": X, "go": False})
    with device:
        assert {data[0] for data in device.download([(gate, 4) for gate in gates.values()])} == {1}


@pytest.mark.parametrize(
    "rest",
    [
        """y = Loop(, yes, s) <body = g (int64 i, bool on, float[3, 40] a) => (bool again, float[3, 40] b) {
            b = Add(a, x) top = ReduceMax<keepdims = 0>(b) again = Less(top, nine)
        }>""",
        "top = ReduceMax<keepdims = 0>(x) far = Sub(nine, top) at = Cast<to = 7>(far) y = Gather(s, at)",
    ],
    ids=["an endless loop", "a stray index"],
)
def test_warming_up_tunes_a_model_that_fails_on_zeros(ctx, cache, rest):
    graph = f"(float[3, 40] x) => (float[] y) {{ s = Softmax(x) {rest} }}"
    model, feeds = parse(graph, yes=True, nine=np.float32(9)), {"x": X * 4}
    engine = ti.InferenceEngine(ctx, tune=True).load_model(model).warm_up()
    assert cache.exists()
    assert_same(engine.run(feeds), reference(model, feeds))


def test_winners_are_used_unless_refused(ctx, cache):
    (finding,) = tune_again(ti.InferenceEngine(ctx).load_model(SOFTMAX), {"x": X})
    assert variant_in_use(ctx, tune=None) == finding.best

    (file,) = cache.iterdir()
    file.write_text(file.read_text().replace(finding.best, "clusters of 16, streamed"))
    assert variant_in_use(ctx, tune=None) == "clusters of 16, streamed"
    assert variant_in_use(ctx, tune=False) == finding.default


@pytest.mark.parametrize(
    "damage",
    [b"", b'{"version": 1, "winn', b"[]", b'{"version": 1, "winners": 3}', b"\xff\xfe\x00", b"[" * 100_000],
    ids=lambda data: repr(data[:12]),
)
def test_a_damaged_cache_is_ignored_and_rebuilt(ctx, cache, damage):
    plans_for_a_first_run(ctx, tune=True)
    (file,) = cache.iterdir()
    file.write_bytes(damage)
    assert plans_for_a_first_run(ctx, tune=None) == 1
    assert plans_for_a_first_run(ctx, tune=True) > 2
    assert len(json.loads(file.read_text())["winners"]) == 1


def test_a_cache_that_cannot_be_written_costs_only_a_warning(ctx, cache):
    cache.write_text("a file where the folder should be")
    with pytest.warns(ti.TinyInferWarning, match="this process only"):
        plans_for_a_first_run(ctx, tune=True)
