import numpy as np

import tinyinfer as ti
from tests.onnx_models import floats, parse
from tinyinfer.gpu import device_of
from tinyinfer.gpu.timestamps import read_times


def test_short_first_submits_change_no_result(ctx, monkeypatch):
    nodes = " ".join(f"t{n + 1} = MatMul(t{n}, w)" for n in range(60))
    turn = np.linalg.qr(floats(8, 8))[0]
    model = parse(f"(float[8, 8] t0) => (float[8, 8] t60) {{ {nodes} }}", w=turn)
    for starts_early in (False, True):
        monkeypatch.setattr(type(device_of(ctx).driver), "translates_at_submit", starts_early)
        engine = ti.InferenceEngine(ctx).load_model(model)
        for seed in range(4):  # the last two were encoded ahead
            x, before = floats(8, 8, seed=seed), ctx.stats
            np.testing.assert_allclose(engine.infer(x), x @ np.linalg.matrix_power(turn, 60), atol=1e-4)
        assert ctx.stats.dispatches - before.dispatches == 60
        assert (ctx.stats.submits - before.submits > 1) == starts_early


def test_timed_passes_are_spread_over_encoders_and_keep_their_order(ctx):
    """One encoder with many passes would slow every later run on wgpu."""
    engine = ti.InferenceEngine(ctx).load_model(parse("(float[64] x) => (float[64] y) { y = Neg(x) }"))
    loaded, extents = engine._current().runner.plan_for({"x": floats(64)})
    with device_of(ctx) as device:
        commands, timing = device.stopwatch.encode([loaded.program.launches(extents)] * 20)
        device.submit(commands)
        (times,) = read_times([timing])
    assert len(commands) == 3
    assert times.shape == (20, 2) and times.min() > 0 and (np.diff(times.ravel()) >= 0).all()
