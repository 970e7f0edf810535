"""What happens at the edges of a device's memory, patience and life."""

import mmap
import sys
import textwrap
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import tinyinfer as ti
from tests.onnx_models import encoder, floats, parse
from tests.processes import python
from tinyinfer.gpu import device_of, submits


def chain(length, size="n"):
    nodes = " ".join(f"t{n + 1} = {'Softmax' if n % 2 else 'Neg'}(t{n})" for n in range(length))
    return parse(f"(float[{size}] t0) => (float[{size}] t{length}) {{ {nodes} }}")


@pytest.mark.parametrize(
    ("nodes", "shape", "message"),
    [
        (
            "big = ConstantOfShape(s) y = Add(big, x)",
            [10**6, 10**6],
            r"'ConstantOfShape_0'.*1000000, 1000000.*4,294,967,295",
        ),
        ("y = Expand(x, s)", [2**62, 4], r"'Expand_0'.*4,294,967,295"),
        (
            "big = ConstantOfShape(s) n = ReduceSum(big) m = Cast<to = 7>(n) y = Expand(x, m)",
            [10**9],
            r"'Expand_3'.*67,108,864",
        ),
    ],
    ids=["fold", "overflow", "shape"],
)
def test_an_absurd_size_is_refused_before_memory_is_taken(engine, nodes, shape, message):
    engine.load_model(parse(f"(float[1] x) => (float[a, b] y) {{ {nodes} }}", s=shape))
    tracemalloc.start()
    with pytest.raises(ti.LimitError, match=message):
        engine.infer([1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


def test_a_value_that_cannot_be_cut_is_refused_by_name(portable_ctx):
    nodes = "big = Expand(x, s) y, at = TopK(big, k)"
    model = parse(f"(float[1] x) => (float[a] y) {{ {nodes} }}", s=[10**8], k=[1000])
    before = portable_ctx.stats.bytes_in_use
    with pytest.raises(ti.LimitError, match=r"'TopK_1'.*400,000,000 bytes.*134,217,728"):
        ti.InferenceEngine(portable_ctx).load_model(model).infer([1])
    assert portable_ctx.stats.bytes_in_use <= before


def test_long_work_is_split_over_submits(ctx, monkeypatch):
    x = floats(100)
    expected = ti.InferenceEngine(ctx).load_model(chain(12)).infer(x)
    monkeypatch.setattr(submits, "_FLOPS_OF_A_CORE_IN_A_SUBMIT", 40_000 / device_of(ctx).target.cores)
    engine = ti.InferenceEngine(ctx).load_model(chain(12))
    for feed in (x, x, ti.Tensor.from_array(ctx, x)):
        before = ctx.stats
        np.testing.assert_array_equal(engine.infer(feed), expected)
        assert ctx.stats.dispatches - before.dispatches == 6
        assert ctx.stats.submits - before.submits >= 3


def test_a_failed_allocation_is_an_error_and_the_context_goes_on():
    with ti.GPUContext() as context:
        with pytest.raises(ti.DeviceError, match="cannot allocate"), device_of(context) as device:
            device.allocate(1 << 50)
        assert ti.InferenceEngine(context).load_model(chain(1)).infer([2]) == [-2]


def test_a_lost_device_is_an_error_and_a_new_context_works():
    script = """
        import tinyinfer as ti
        from tinyinfer.gpu import device_of

        model = {"version": 1, "layers": [{"type": "relu"}]}
        context = ti.GPUContext()
        engine = ti.InferenceEngine(context).load_model(model)
        engine.infer([1.0])
        device_of(context).driver.handle.destroy()
        runs = [lambda: engine.infer([1.0]), lambda: engine.infer([1.0, 2.0])]
        for work in (*runs, lambda: ti.Tensor.zeros(context, 3).download()):
            try:
                work()
            except ti.DeviceError:
                print("refused")
        context.destroy()
        print(ti.InferenceEngine(ti.GPUContext()).load_model(model).infer([2.0]))
    """
    assert python("-c", textwrap.dedent(script)).stdout.split() == ["refused"] * 3 + ["[2.]"]


def test_a_deep_model_meets_no_recursion_limit(engine):
    assert engine.load_model(chain(2000)).infer(floats(5)).sum() == pytest.approx(1)


def test_memory_levels_off_under_changing_shapes():
    with ti.GPUContext() as context:
        engine, lengths = ti.InferenceEngine(context).load_model(encoder()), np.random.default_rng(0)

        def run(count):
            for batch, length in lengths.integers(1, [4, 12], (count, 2)):
                engine.run(dict.fromkeys(["ids", "mask"], np.ones((batch, length), np.int64)))
            return context.stats

        warm, later = run(300), run(200)
        assert (later.plans, later.pipelines, later.bytes_in_use) == (
            warm.plans,
            warm.pipelines,
            warm.bytes_in_use,
        )


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_commands_that_were_encoded_ahead_do_not_keep_weights_alive(ctx):
    """On a software adapter GPU memory is the process's own, so that shows what the counters cannot."""
    model = parse(
        "(int64[1] i) => (float[1, 4096] y) { y = Gather(w, i) }", w=np.ones((2048, 4096), np.float32)
    )

    def resident_bytes_after(engines):
        for _ in range(engines):
            with ti.InferenceEngine(ctx).load_model(model) as engine:
                for _ in range(5):
                    engine.infer([0])
            ctx.sync()
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    assert -resident_bytes_after(3) + resident_bytes_after(8) < 4 * model.ByteSize()
