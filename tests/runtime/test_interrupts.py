"""Ctrl-C at any moment, and forks."""

import _thread
import contextlib
import itertools
import os
import signal
import sys
import textwrap
import threading

import numpy as np
import pytest

import tinyinfer as ti
from tests.onnx_models import floats, parse
from tests.processes import python
from tests.runtime.test_limits import chain
from tinyinfer.gpu import device_of, requests

PACKAGE = os.path.dirname(ti.__file__)  # noqa: PTH120
PICKING = """(float[n] x, int64[m] i) => (float[m] y) {
    j = Neg(i)
    picked = Gather(x, j)
    y = Neg(picked)
}"""
SPREADING = """(float[n] x, int64[m] i) => (float[2100, m] y) {
    j = Neg(i)
    picked = Gather(x, j)
    negated = Neg(picked)
    y = Expand(negated, rows)
}"""
LOOPING = """(float[n] x, int64[m] i) => (float[m] y) {
    negated = Loop(three, , x) <body = body (int64 turn, bool go, float[n] h) => (bool again, float[n] next) {
        again = Identity(go)
        next = Neg(h)
    }>
    j = Neg(i)
    y = Gather(negated, j)
}"""


def interrupted(work, moment):
    """Raises KeyboardInterrupt at that bytecode of the package's. Gives how many there were, if fewer."""
    counter = itertools.count()

    def trace(frame, event, argument):
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        frame.f_trace_opcodes = True
        if event == "opcode" and next(counter) == moment:
            raise KeyboardInterrupt
        return trace

    with contextlib.suppress(KeyboardInterrupt):
        sys._getframe().f_trace_opcodes = True  # Python 3.12 must know before it starts to trace
        sys.settrace(trace)
        try:
            work()
        finally:
            sys.settrace(None)
    return next(counter)


def is_free(context):
    lock, outcome = device_of(context)._lock, []
    other = threading.Thread(target=lambda: outcome.append(lock.acquire(False) and not lock.release()))
    other.start()
    other.join()
    return outcome == [True]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # one may strike a finalizer
@pytest.mark.parametrize(
    ("graph", "lengths", "as_tensor", "is_cold", "moments"),
    [
        (PICKING, [64], False, False, 1500),
        (PICKING, [64, 96, 80], False, False, 400),
        (PICKING, [64], True, False, 400),
        (PICKING, [2_200_000], False, False, 60),
        (SPREADING, [64], False, False, 200),
        (LOOPING, [64], False, False, 200),
        (PICKING, [64], False, True, 60),
    ],
    ids=["replayed", "changing sizes", "tensors", "staged", "large output", "stages", "first run"],
)
def test_the_call_after_an_interrupt_at_any_bytecode_is_right(
    ctx, graph, lengths, as_tensor, is_cold, moments
):
    engine, model, sizes = (
        ti.InferenceEngine(ctx),
        parse(graph, three=3, rows=[2100, 1]),
        itertools.cycle(lengths),
    )

    def feeds(value, index):
        x, i = np.full(length := next(sizes), value, np.float32), np.full(min(length, 99), index)
        return {"x": ti.Tensor.from_array(ctx, x) if as_tensor else x, "i": i}

    def attempt(moment):
        if is_cold:
            engine.load_model(model)
        given = feeds(-7, 1)
        return interrupted(lambda: engine.run(given), moment)

    engine.load_model(model)
    bytecodes = [attempt(-1) for _ in range(8)][-1]
    assert bytecodes > moments
    for turn, moment in enumerate(np.random.default_rng(0).permutation(bytecodes)[:moments].tolist()):
        attempt(moment)
        assert is_free(ctx), f"the lock is held after bytecode {moment}"
        assert (np.asarray(engine.run(feeds(turn, 2))["y"]) == -turn).all(), f"after bytecode {moment}"


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer that sends a signal")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_signals_at_random_moments_leave_engines_and_tensors_right(ctx, request):
    engine, random = ti.InferenceEngine(ctx).load_model(parse(PICKING)), np.random.default_rng(0)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGALRM, before))

    def is_right(value):
        x, i = np.full(64, value, np.float32), np.ones(64, np.int64)
        results = [engine.run({"x": fed, "i": i})["y"] for fed in (x, ti.Tensor.from_array(ctx, x))]
        return (np.asarray(results) == -value).all()

    for turn in range(500):
        assert is_right(turn)
        with contextlib.suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 2e-3))
            while signal.getitimer(signal.ITIMER_REAL)[0]:
                assert is_right(-7)
        assert is_free(ctx)


def test_a_large_upload_follows_an_interrupted_readback(ctx, monkeypatch):
    x = floats(5_000_000)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(device_of(ctx).driver, "await_mapping", lambda *_: signal.default_int_handler(0, None))
        ti.Tensor.zeros(ctx, 4).download()
    np.testing.assert_array_equal(ti.Tensor.from_array(ctx, x).download(), x)


@pytest.mark.parametrize(
    ("trips", "condition"), [(10**6, ""), (10**5, ""), (10**6, "yes")], ids=["host", "counted", "conditional"]
)
def test_ctrl_c_stops_a_run_and_the_engine_goes_on(ctx, request, trips, condition):
    forever = parse(
        f"""(float[100] x, int64 trips) => (float[100] y) {{
            yes = Equal(trips, trips)
            y = Loop(trips, {condition}, x) <body = body (int64 i, bool go, float[100] h)
                    => (bool again, float[100] next) {{
                again = Identity(go)
                next = Neg(h)
            }}>
        }}"""
    )
    engine = ti.InferenceEngine(ctx, max_loop_trips=10**6).load_model(forever)
    for few in (2, 4):
        engine.run({"x": floats(100), "trips": few})
    # A shell starts its background jobs with the signal ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        engine.run({"x": floats(100), "trips": trips})
    np.testing.assert_array_equal(engine.run({"x": floats(100), "trips": 3})["y"], -floats(100))


def test_ctrl_c_inside_the_drivers_callback_is_not_lost(ctx, monkeypatch):
    def interrupt_once(request, name, value):
        if name == "status":
            monkeypatch.undo()
            raise KeyboardInterrupt
        vars(request)[name] = value

    engine = ti.InferenceEngine(ctx).load_model(chain(1))
    monkeypatch.setattr(requests.Request, "__setattr__", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        engine.infer([2])
    assert engine.infer([3]) == [-3]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_is_told_to_use_spawn_and_the_parent_goes_on():
    script = """
        import os, sys
        import tinyinfer as ti

        model = {"version": 1, "layers": [{"type": "relu"}]}
        if not os.fork():  # before the GPU is opened, a fork is free to open it
            sys.exit(print(ti.InferenceEngine(ti.GPUContext()).load_model(model).infer([1.0])))
        os.wait()
        with ti.GPUContext() as context:
            engine = ti.InferenceEngine(context).load_model(model)
            for _ in range(3):
                engine.infer([2.0])
            tensor = engine.infer(ti.Tensor.from_array(context, [3.0]))
            if not os.fork():
                for work in (lambda: engine.infer([1.0]), tensor.download, context.sync, ti.InferenceEngine):
                    try:
                        work()
                    except ti.DeviceError as error:
                        print("spawn" in str(error))
                sys.exit(print(ti.InferenceEngine(device="cpu").load_model(model).infer([4.0])))
            print(os.wait()[1], engine.infer([5.0]), tensor.download())
    """
    said = python("-c", textwrap.dedent(script)).stdout.split()
    assert said == ["[1.]", *["True"] * 4, "[4.]", "0", "[5.]", "[3.]"]


def test_an_interrupt_in_an_inner_block_leaves_the_outer_one_its_lock(ctx):
    device = device_of(ctx)
    with device:
        for moment in itertools.count():
            bytecodes = interrupted(device.__enter__, moment)
            assert not is_free(ctx), f"the lock was given up at bytecode {moment}"
            if bytecodes <= moment:
                break
    while not is_free(ctx):  # those entries that succeeded
        device._lock.release()
