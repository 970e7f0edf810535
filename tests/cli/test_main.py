"""What all commands share: help, how they end, and how they fare with no adapter."""

import os
import sys

import numpy as np
import pytest

import tinyinfer as ti
from tests.onnx_models import classifier, identity, saved
from tests.processes import WITHOUT_ADAPTER, python
from tinyinfer.cli import COMMANDS

HEAVY_MODULES = {"numpy", "onnx", "wgpu", "rich", "PIL", "jinja2", "huggingface_hub", "pydantic"}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Vulkan's loader or /dev/full")


@pytest.fixture
def devices_raises(monkeypatch):
    def arrange(error):
        def list_adapters():
            raise error

        monkeypatch.setattr("tinyinfer.gpu.list_adapters", list_adapters)

    return arrange


@pytest.mark.parametrize("name", [command.__name__ for command in COMMANDS])
def test_help_has_an_example(name, cli):
    result = cli(name, "--help")
    assert result.status == 0 and f"tinyinfer {name}" in result.out.partition("Example")[2]


def test_help_imports_nothing_heavy():
    result = python("-X", "importtime", "-m", "tinyinfer", "run", "--help")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "Usage: tinyinfer run" in result.stdout and "tinyinfer.cli" in imported
    assert not imported & HEAVY_MODULES


def test_version(cli):
    assert cli("--version") == (0, f"tinyinfer {ti.__version__}\n", "")


def test_a_warning_is_one_plain_line(cli):
    np.save("x.npy", np.ones(2))
    result = cli("run", saved(identity("double", "[2]"), "model.onnx"), "-i", "x.npy", "--device", "cpu")
    assert result.status == 0
    assert result.err == "Warning: the model uses float64, which is computed as float32\n"


def test_ctrl_c_ends_quietly(cli, devices_raises):
    devices_raises(KeyboardInterrupt())
    status, out, err = cli("devices")
    assert (status, out, err.strip()) == (130, "", "")


def test_an_error_of_several_lines_is_one(cli, devices_raises):
    devices_raises(ti.DeviceError("refused:\n  \x1b[31mline two"))
    assert cli("devices") == (1, "", "Error: refused: \\x1b[31mline two\n")


def test_a_fault_of_our_own_has_a_traceback_only_on_request(cli, devices_raises, monkeypatch):
    devices_raises(KeyError("k"))
    result = cli("devices")
    assert result.status == 1 and "KeyError('k'). Set TINYINFER_DEBUG=1" in result.err
    monkeypatch.setenv("TINYINFER_DEBUG", "1")
    with pytest.raises(KeyError):
        cli("devices")


def test_a_reader_that_has_left_ends_it_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    result = python("-m", "tinyinfer", "--version", stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, "")


@on_linux
def test_a_full_disk_is_one_line():
    with open("/dev/full", "w") as full:  # noqa: PTH123
        result = python("-m", "tinyinfer", "--version", stdout=full)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and "No space left" in line


@on_linux
class TestWithoutAdapter:
    def test_devices_fails_with_advice(self):
        result = python("-m", "tinyinfer", "devices", **WITHOUT_ADAPTER)
        (line,) = result.stderr.splitlines()
        assert (result.returncode, result.stdout) == (1, "") and "mesa-vulkan-drivers" in line

    def test_the_demo_runs_after_one_warning(self):
        result = python("-m", "tinyinfer", "demo", **WITHOUT_ADAPTER)
        (line,) = result.stderr.splitlines()
        assert result.returncode == 0 and "NumPy" in result.stdout
        assert line.startswith("Warning: running on NumPy")

    def test_inspect_shows_a_plan(self, tmp_path):
        model = saved(classifier(), tmp_path / "model.onnx")
        result = python("-m", "tinyinfer", "inspect", model, "--shape", "1x16", "--wgsl", **WITHOUT_ADAPTER)
        assert (result.returncode, result.stderr) == (0, "") and "@compute" in result.stdout
