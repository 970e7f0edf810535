"""The device keeps a bounded number of pipelines, whatever interrupts it."""

import itertools

import cachetools
import pytest

import tinyinfer as ti
from tests.runtime import test_interrupts
from tinyinfer.gpu import device_of
from tinyinfer.plan import Dispatch


@pytest.fixture
def device(monkeypatch):
    monkeypatch.setattr("tinyinfer.gpu.device._MAX_PIPELINES", 2)
    with ti.GPUContext() as context, device_of(context) as device:
        yield device


def test_the_least_recently_used_goes_first(device):
    made = itertools.count()
    assert [device.compiled(key, key, made.__next__) for key in "abacab"] == [0, 1, 0, 2, 0, 3]


def test_a_plan_may_have_more_pipelines_than_are_kept(device):
    sources = (f"@compute @workgroup_size({threads}) fn main() {{}}" for threads in (1, 2, 3, 1))
    found = device.pipelines([Dispatch("empty", "", "", 1, text, (0,), (), 1, (), 0, 0) for text in sources])
    assert len(set(map(id, found))) == 3 and found[0] is found[3]


def test_an_interrupt_at_any_bytecode_of_the_cache_does_no_harm(device, monkeypatch):
    monkeypatch.setattr(test_interrupts, "PACKAGE", cachetools.__file__)
    keys = itertools.count()

    def add():
        key = next(keys)
        assert device.compiled(key, "kernel", lambda: -key) == -key

    for _ in range(3):
        add()
    bytecodes = test_interrupts.interrupted(add, -1)
    assert bytecodes > 50
    for moment in range(bytecodes):
        test_interrupts.interrupted(add, moment)
        for _ in range(3):
            add()
        assert len(device._pipelines) == 2
