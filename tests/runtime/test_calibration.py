"""The measurement on simulated GPUs, whose true figures are known, and its way into plans."""

import itertools
import math
from dataclasses import replace

import pytest

import tinyinfer as ti
from tests.cli.conftest import cli  # noqa: F401
from tinyinfer.gpu import device_of
from tinyinfer.kernels import tiling_choice, winograd
from tinyinfer.plan import Target
from tinyinfer.runtime import calibration, probes, self_test_cases, verdicts
from tinyinfer.runtime.probes import Figures, Probe

LARGE = Figures(132, 65e12, 3e12, 2.2e-6)
LAPTOP = Figures(24, 12e12, 0.25e12, 3e-6)
TINY = Figures(3, 0.4e12, 25e9, 20e-6)


def simulated(gpu, delays=(0,), spent=None):
    """`delays` are what other programs add to one probe after another."""
    delays = itertools.cycle(delays)

    def seconds(probe):
        wave = probes._WORKGROUP_FLOPS * gpu.cores / gpu.flops_per_second
        work = {
            "arithmetic": math.ceil(probe.workgroups / gpu.cores) * wave,
            "memory": 2 * probe.workgroups * probes._WORKGROUP_BYTES / gpu.bytes_per_second,
        }[probe.kernel]
        total = 3e-6 + probe.dispatches * (gpu.dispatch_seconds + work) + next(delays)
        if spent is not None:
            spent.append(total)
        return total

    return lambda asked: [seconds(probe) for probe in asked]


def fitted(timer):
    target = calibration.fitted(Target(), probes.measure(timer))
    return target.cores, target.memory_cost, target.dispatch_cost


@pytest.mark.parametrize("delays", [(0,), (0, 0, 0, 0, 0, 0, 2e-3)], ids=["alone", "shared"])
@pytest.mark.parametrize(("gpu", "expected"), [(LARGE, (128, 1, 1)), (LAPTOP, (24, 2, 1)), (TINY, (3, 1, 2))])
def test_it_finds_a_gpu_s_figures(gpu, expected, delays):
    assert fitted(simulated(gpu, delays)) == expected


def test_a_low_clock_gives_the_same_target():
    assert fitted(simulated(Figures(132, 11e12, 1.7e12, 6.5e-6))) == fitted(simulated(LARGE))


def test_a_slow_gpu_is_given_little_work():
    probes.measure(simulated(TINY, spent=(spent := [])))
    assert sum(spent) < 0.05


def test_a_very_slow_one_is_given_up():
    assert probes.measure(simulated(Figures(2, 5e9, 1e9, 1e-4), spent=(spent := []))) is None
    assert len(spent) == 12


def test_times_that_do_not_repeat_give_no_figures():
    assert probes.measure(simulated(LARGE, [2e-5 * 1.1**n for n in range(200)])) is None


def test_a_clock_that_stands_still_gives_no_figures():
    assert probes.measure(lambda asked: [0.0] * len(asked)) is None


def test_the_probes_run_with_and_without_timestamps(any_ctx):
    with device_of(any_ctx) as device:
        seconds = probes.timer_of(device)([Probe("arithmetic", 1), Probe("memory", 3, 2)])
    assert len(seconds) == 2 and min(seconds) > 0


def test_dear_memory_and_dispatches_count_against_splits_and_winograd():
    problem = tiling_choice.Problem(1, 64, 64, 4096)
    split = next(each for each in tiling_choice.ranked(problem, Target(), False) if each.splits > 1)
    for dear in (Target(memory_cost=4), Target(dispatch_cost=4)):
        assert tiling_choice.estimate(split, problem, dear) > tiling_choice.estimate(split, problem, Target())
        assert winograd.estimate(problem, dear) > winograd.estimate(problem, Target())


class TestSelfTest:
    @pytest.fixture
    def measured(self, tmp_path, monkeypatch):
        """Each measurement, of an adapter that passes for a laptop's GPU."""

        def calibrate(device):
            measured.append(device)
            device.info = replace(device.info, type="discrete")
            return calibration.calibrate(device)

        measured = []
        monkeypatch.setenv("TINYINFER_CACHE_DIR", str(tmp_path))
        monkeypatch.setattr(verdicts, "_verdicts", {})
        monkeypatch.setattr(self_test_cases, "quick_cases", list)
        monkeypatch.setattr(self_test_cases, "all_cases", list)
        monkeypatch.setattr("tinyinfer.runtime.self_test.calibrate", calibrate)
        monkeypatch.setattr(calibration, "timer_of", lambda device: simulated(LAPTOP))
        return measured

    def in_a_new_process(self, portable=False):
        verdicts._verdicts.clear()
        with ti.GPUContext(portable=portable) as ctx:
            verdicts.vet(device_of(ctx))
            return device_of(ctx).target

    def test_an_adapter_is_measured_once(self, measured):
        for portable in (False, False, True):
            target = self.in_a_new_process(portable)
            assert (target.cores, target.memory_cost, len(measured)) == (24, 2, 1)

    @pytest.mark.parametrize(
        "damage",
        [
            "",
            "[]",
            '{"cores": 1}',
            '{"cores": 0, "flops_per_second": 1, "bytes_per_second": 1, "dispatch_seconds": 1}',
        ],
    )
    def test_a_damaged_file_leaves_the_guesses(self, measured, tmp_path, damage):
        self.in_a_new_process()
        next(tmp_path.glob("self-test/speed-*")).write_text(damage)
        assert self.in_a_new_process().memory_cost == 1

    def test_the_command_shows_the_figures(self, measured, cli):  # noqa: F811
        assert cli("devices", "--format", "json").json["adapters"][0]["figures"] is None
        assert "Measured:  23 cores" in cli("devices", "--test").out
        assert "250 GB/s, 3.0 us a dispatch" in cli("devices", "--format", "csv").out


def test_a_software_adapter_is_not_measured(ctx, monkeypatch):
    monkeypatch.setattr(device := device_of(ctx), "info", replace(device.info, type="software"))
    monkeypatch.delattr(calibration, "measure")
    assert calibration.calibrate(device) is None
