"""The self-test, on a sound driver and on one that is made to miscompile."""

import csv
import io
import json
import re
from dataclasses import replace

import numpy as np
import onnx.parser
import pytest

import tinyinfer as ti
from tests.cli.conftest import cli  # noqa: F401
from tests.drivers import miscompile
from tinyinfer.gpu import activity, device_of
from tinyinfer.runtime import self_test_cases, verdicts
from tinyinfer.runtime.self_test import run_cases

X = np.random.default_rng(0).standard_normal((32, 32), np.float32)
SOFTMAX = np.exp(X) / np.exp(X).sum(1, keepdims=True)
# What a driver makes of which WGSL.
FAULTS = {
    "subgroups": (r"subgroupShuffleXor\(value, (\d+)u\)", r"subgroupShuffleXor(value, \1u ^ 1u)"),
    "matrix units": ("subgroupMatrixLoad<Left, row_major>", "subgroupMatrixLoad<Left, col_major>"),
    "packed stores": (r"vec4u\(0u, 8u, 16u, 24u\)", "vec4u(0u, 24u, 16u, 8u)"),
    "half-precision stores": (r"pack2x16float\(value.xy\)", "pack2x16float(value.yx)"),
    "masks": (r"fn finite_mask\(x: vec4f\) -> vec4f \{", r"\g<0> if true { return max(x, vec4f(-1.0)); }"),
    "infinities": (r"= -(\w+(\.\w)?);", r"= -clamp(\1, -1e38, 1e38);"),
}


def model(body, result="float"):
    signature = f"g (float[32, 32] x) => ({result}[32, 32] y)"
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {signature} {{ {body} }}')


def infer(ctx, body, result="float", precision="fp32"):
    return ti.InferenceEngine(ctx, precision).load_model(model(body, result)).infer(X)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """No verdict is known, in memory or on disk."""
    monkeypatch.setenv("TINYINFER_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(verdicts, "_verdicts", {})
    return tmp_path / "self-test"


@pytest.fixture
def ctx():
    with ti.GPUContext() as context:
        yield context


@pytest.fixture
def runs(monkeypatch):
    """Each run of the self-test, which has one case left."""
    runs, quick = [], self_test_cases.quick_cases()

    def counted(gpu, cases, measure):
        runs.append(cases)
        return run_cases(gpu, cases, measure=False)

    monkeypatch.setattr(verdicts, "run_cases", counted)
    monkeypatch.setattr(self_test_cases, "quick_cases", lambda: [c for c in quick if c.name == "6 bytes"])
    return runs


@pytest.fixture
def inject(ctx, monkeypatch):
    """Breaks a feature, and leaves only its cases in the self-test, which saves time."""

    def inject(feature, fault=None):
        cases = [case for case in self_test_cases.quick_cases() if case.feature == feature]
        monkeypatch.setattr(self_test_cases, "quick_cases", lambda: cases)
        monkeypatch.setattr(self_test_cases, "all_cases", lambda: cases)
        miscompile(monkeypatch, ctx, lambda source: re.sub(*fault or FAULTS[feature], source))

    return inject


def in_a_new_process():
    verdicts._verdicts.clear()
    with ti.GPUContext() as ctx:
        return verdicts.vet(device_of(ctx)).failed


def test_a_sound_driver_keeps_every_variant(ctx):
    offered = device_of(ctx).target
    assert not verdicts.vet(device_of(ctx)).failed and device_of(ctx).target == offered


@pytest.mark.parametrize("fault", [None, ("subgroupShuffleXor", "noSuchFunction")], ids=["wrong", "refused"])
def test_faulty_subgroups_are_dropped(ctx, inject, cache, fault):
    inject("subgroups", fault)
    with pytest.warns(ti.TinyInferWarning, match="running without subgroups"):
        np.testing.assert_allclose(infer(ctx, "y = Softmax(x)"), SOFTMAX, 1e-5)
    verdicts_kept = [path for path in cache.glob("*.json") if not path.name.startswith("speed")]
    assert len(verdicts_kept) == (fault is None)
    with ti.GPUContext() as other:
        softmax = ti.SoftmaxOperator(other).forward([ti.Tensor.from_array(other, X)])
        np.testing.assert_allclose(softmax.download(), SOFTMAX, 1e-5)


def test_faulty_matrix_units_are_dropped(ctx, inject):
    if not device_of(ctx).target.matrix_unit:
        pytest.skip("only Dawn offers matrix units")
    inject("matrix units")
    with pytest.warns(ti.TinyInferWarning, match="running without matrix units"):
        np.testing.assert_allclose(infer(ctx, "y = MatMul(x, x)", precision="fp16"), X @ X, atol=0.05)
    assert device_of(ctx).target.subgroup > 1


def test_faulty_halves_leave_fp32(ctx, inject):
    inject("half-precision stores")
    with pytest.warns(ti.TinyInferWarning, match="running in fp32, because .* fails the self-test"):
        y = infer(ctx, "s = Softmax(x) y = MatMul(s, x)", precision="fp16")
    np.testing.assert_allclose(y, SOFTMAX @ X, atol=1e-5)
    with pytest.raises(ti.DeviceError, match="self-test of half-precision stores"):
        infer(ctx, "y = Cast<to=10>(x)", "float16")


@pytest.mark.parametrize(
    ("feature", "body", "result"),
    [("packed stores", "y = Cast<to=3>(x)", "int8"), ("masks", "y = Softmax(x)", "float")],
)
def test_with_no_variant_left_only_models_that_need_it_are_refused(ctx, inject, feature, body, result):
    inject(feature)
    with pytest.raises(ti.DeviceError, match=f"fails the self-test of {feature}.*devices --test"):
        infer(ctx, body, result)
    np.testing.assert_array_equal(infer(ctx, "y = Abs(x)"), abs(X))


def test_faulty_infinities_refuse_all_work_on_floats(ctx, inject):
    inject("infinities")
    with pytest.raises(ti.DeviceError, match="fails the self-test of infinities"):
        ti.ReLUOperator(ctx).forward([ti.Tensor.ones(ctx, 4)])


def test_a_verdict_is_kept_between_processes(inject, monkeypatch):
    inject("packed stores")
    assert in_a_new_process() == {"packed stores"}
    monkeypatch.delattr(verdicts, "run_cases")
    assert in_a_new_process() == {"packed stores"}


def test_another_driver_or_other_kernels_are_tested_anew(ctx, runs, monkeypatch):
    device = device_of(ctx)
    for change in ({}, {}, {"name": "other"}, {"driver": "2"}, {"backend": "Metal"}, {"features": set()}):
        device.info = replace(device.info, **change)
        verdicts.vet(device)
    monkeypatch.setattr(verdicts, "source_fingerprint", lambda *patterns: "changed")
    verdicts.vet(device)
    assert len(runs) == 6


def test_a_damaged_cache_is_rebuilt(runs, cache):
    in_a_new_process()
    (file,) = cache.iterdir()
    whole = file.read_bytes()
    damages = [
        b"",
        whole[:-9],
        b"[]",
        b"\xff\xfe\x00",
        b"[" * 100_000,
        b'{"adapter": "?", "failed": ["masks"]}',
    ]
    damages += [whole.replace(b"[]", failed) for failed in (b"3", b'["mask"]', b"[[]]")]
    for damage in damages:
        file.write_bytes(damage)
        assert not in_a_new_process() and file.read_bytes() == whole
    assert len(runs) == 1 + len(damages)


def test_a_cache_that_cannot_be_written_does_no_harm(ctx, runs, cache):
    cache.write_text("a file where the folder should be")
    for _ in range(2):
        np.testing.assert_array_equal(infer(ctx, "y = Abs(x)"), abs(X))
    assert len(runs) == 1


def test_no_counter_or_listener_sees_it(ctx, runs):
    class Listener:
        gpu, detail = None, "dispatch"

        def hear(self, gpu, event, time):
            heard.append(event)

    heard = []
    activity.listen(listener := Listener())
    try:
        ti.InferenceEngine(ctx).load_model(model("y = Abs(x)"))
    finally:
        activity.stop_listening(listener)
    assert (len(runs), heard, ctx.stats) == (1, [], type(ctx.stats)())


def test_it_runs_before_a_benchmark_starts_its_clock(ctx, runs):
    assert ti.Benchmark(ctx).measure(lambda: len(runs)).result == 1


def test_it_runs_before_a_profile_starts(ctx, runs):
    with ti.profile(ctx):
        assert len(runs) == 1


class TestCommand:
    def test_a_sound_driver_passes_every_case(self, cli, ctx):  # noqa: F811
        result = cli("devices", "--test", "--format", "json")
        assert (result.status, result.json["failed"], result.json["driver"]) == (0, [], ctx.info.driver)
        not_run = {case["feature"] for case in result.json["cases"] if case["result"] != "passed"}
        device = device_of(ctx)
        offered = {"matrix units": device.target.matrix_unit, "pinned memory": device.driver.pinned_page}
        assert not_run == {feature for feature, is_offered in offered.items() if not is_offered}

    def test_a_fault_is_reported_and_replaces_the_verdict(self, cli, ctx, inject, cache):  # noqa: F811
        assert not in_a_new_process()
        inject("packed stores")
        result = cli("devices", "--test", "--adapter", "0")
        assert result.status == 1 and "fails the self-test of packed stores" in result.err
        assert re.search(r"packed stores +bools in whole words +wrong +\d+ of 64 differ", result.out)
        assert ctx.info.driver in result.out and ti.__version__ in result.out
        assert json.loads(next(cache.glob("[0-9a-f]*")).read_text())["failed"] == ["packed stores"]
        rows = list(csv.DictReader(io.StringIO(cli("devices", "--test", "--format", "csv").out)))
        assert (rows[-1]["result"], rows[-1]["driver"]) == ("wrong", ctx.info.driver)

    def test_a_fault_that_only_it_finds_is_heeded_from_then_on(self, cli, ctx, monkeypatch):  # noqa: F811
        cases = [case for case in self_test_cases.all_cases() if case.feature == "functions"]
        monkeypatch.setattr(self_test_cases, "all_cases", lambda: cases)
        miscompile(monkeypatch, ctx, lambda source: source.replace("= tanh_f32(", "= atan("))
        assert cli("devices", "--test").status == 1
        with pytest.raises(ti.DeviceError, match="self-test of functions"):
            infer(ctx, "y = Tanh(x)")
        np.testing.assert_array_equal(infer(ctx, "y = Abs(x)"), abs(X))

    def test_bad_options(self, cli):  # noqa: F811
        assert cli("devices", "--adapter", "0").status == 2
        assert cli("devices", "--test", "--adapter", "no such card").status == 1


def test_a_driver_that_fails_to_pin_memory_runs_without_it(ctx, monkeypatch):
    driver = device_of(ctx).driver
    if not driver.pinned_page:
        pytest.skip("this driver pins no memory")
    cases = [case for case in self_test_cases.quick_cases() if case.name in ("6 bytes", "in and out")]
    assert [outcome.result for outcome in run_cases(device_of(ctx).gpu, cases)[0]] == ["passed", "passed"]

    def lose_the_device(self, memory):
        raise ti.DeviceError("the GPU was lost")

    monkeypatch.setattr(type(driver), "pin", lose_the_device)
    monkeypatch.setattr(self_test_cases, "quick_cases", lambda: cases[::-1])
    with pytest.warns(ti.TinyInferWarning, match="without pinned memory"):
        np.testing.assert_array_equal(infer(ctx, "y = Neg(x)"), -X)
