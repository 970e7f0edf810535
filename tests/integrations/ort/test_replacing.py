"""Each test is a program in a process of its own, since a replacement is for good."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import tinyinfer as ti
from tests.onnx_models import classifier, identity, saved

EXEC = [sys.executable, "-m", "tinyinfer", "exec"]


@pytest.fixture
def run(tmp_path):
    def run(script, *command, **options):
        (tmp_path / "job.py").write_text(script)
        options = {"capture_output": True, "text": True, "cwd": tmp_path, "timeout": 120} | options
        return subprocess.run(command or [sys.executable, "job.py"], **options)

    return run


def succeeded(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("program", [["job.py"], pytest.param(["-m", "job"], marks=pytest.mark.full)])
def test_a_program_starts_and_ends_as_under_python(program, run, tmp_path):
    script = """
import json, os, sys
changed = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
print(json.dumps([sys.argv, __name__, sys.path[0], input(), changed, "tinyinfer" in sys.modules]))
sys.exit(7)"""
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("import sys; sys.stdout.write(' ')")
    path = os.pathsep.join([str(tmp_path / "site"), *sys.path])
    arguments = [*program, "--device", "-h", "--", "a b;$HOME", '*.py "%PATH%"', ""]
    options = {"input": "typed\n", "env": os.environ | {"PYTHONPATH": path}}
    theirs, ours = (run(script, *runner, *arguments, **options) for runner in ([sys.executable], EXEC))
    assert (ours.returncode, json.loads(ours.stdout), ours.stderr) == (7, json.loads(theirs.stdout), "")
    assert ours.stdout.startswith(" ")


@pytest.mark.skipif(sys.platform == "win32", reason="it has no signals")
def test_a_signal_reaches_the_program(run):
    done = run("import os, signal; os.kill(os.getpid(), signal.SIGTERM)", *EXEC, "job.py")
    assert done.returncode == -signal.SIGTERM


@pytest.mark.skipif(sys.platform != "win32", reason="elsewhere a status has eight bits")
def test_the_status_of_a_crash_is_passed_on(run):
    assert run("import os; os._exit(0xC0000005 - 2**32)", *EXEC, "job.py").returncode == 0xC0000005


@pytest.mark.skipif(sys.platform == "win32", reason="the tests' Python has no commands under Wine")
def test_exec_runs_a_package_s_command(run):
    assert succeeded(run("", *EXEC, "python", "tinyinfer", "--version")) == f"tinyinfer {ti.__version__}\n"


def test_exec_refuses_what_would_leave_onnx_runtime_in_place(run, tmp_path):
    assert "No such option: -I" in run("", *EXEC, "-I", "job.py").stderr
    (tmp_path / "onnxruntime.py").touch()
    assert "replace_onnxruntime" in run("", *EXEC, "job.py").stderr


@pytest.mark.full
def test_the_stand_in_is_found_as_onnx_runtime_would_be(run, tmp_path):
    saved(classifier(), tmp_path / "model.onnx")
    script = """
import importlib.metadata, importlib.util, sys
assert "stand-in" in importlib.util.find_spec("onnxruntime").origin
import onnxruntime
from onnxruntime.capi._pybind_state import Fail
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
from onnxruntime.quantization import quantize_dynamic

assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
assert Fail is onnxruntime.capi.onnxruntime_pybind11_state.Fail
assert sys.modules["onnxruntime"].InferenceSession is InferenceSession
quantize_dynamic("model.onnx", "small.onnx")
session = InferenceSession("small.onnx")
print(type(session).__module__, session.context, session.run(None, {"x": [[0] * 16]})[0].shape)

from tinyinfer.check.onnx_runtime import fastest_session
print(type(fastest_session("model.onnx", {})._session).__module__)
from onnxruntime.capi._pybind_state import quantize_matmul_4bits"""
    ours, real = succeeded(run(script, *EXEC, "--device", "cpu", "job.py")).splitlines()
    assert ours == "tinyinfer.integrations.ort.stand_in None (1, 10)"
    assert real.startswith("onnxruntime.capi"), "check and bench would compare tinyinfer with itself"


@pytest.mark.skipif(sys.platform == "win32", reason="it has no fork server")
@pytest.mark.full
def test_workers_get_the_stand_in_and_its_settings(run):
    script = """
import multiprocessing, multiprocessing.forkserver, subprocess, sys, warnings

def report():
    import onnxruntime
    from tinyinfer.integrations.ort.replacing import settings
    print(onnxruntime.InferenceSession.__module__.split(".")[0], *settings(), flush=True)

if __name__ == "__main__":
    import onnxruntime as real, tinyinfer as ti
    multiprocessing.forkserver.ensure_running()  # so it has the environment from before
    with warnings.catch_warnings(record=True) as caught:
        ti.replace_onnxruntime("fp32", "gpu")
        ti.replace_onnxruntime("fp16", "cpu")
    assert ["imported before" in str(each.message) for each in caught] == [True]
    assert real.InferenceSession.__module__.startswith("onnxruntime")
    report()
    for method in ("spawn", "forkserver"):
        worker = multiprocessing.get_context(method).Process(target=report)
        worker.start(), worker.join()
    probe = "import importlib.util as u; assert 'stand-in' in u.find_spec('onnxruntime').origin"
    subprocess.run([sys.executable, "-c", probe], check=True)"""
    assert succeeded(run(script)).splitlines() == ["tinyinfer fp16 cpu"] * 3


@pytest.mark.skipif(sys.platform != "linux", reason="only there is fork usual")
@pytest.mark.full
def test_a_session_goes_on_in_a_forked_worker(run, tmp_path):
    saved(identity(), tmp_path / "model.onnx")
    script = """
import multiprocessing, onnxruntime
session = onnxruntime.InferenceSession("model.onnx")
def work(x):
    return session.run(None, {"x": [x]})[0].item(), session.context is None
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(work, [2]), work(3))"""
    done = run(script, *EXEC, "job.py")
    assert succeeded(done) == "[(2.0, True)] (3.0, False)\n"
    assert "was forked" in done.stderr


@pytest.mark.full
@pytest.mark.skipif(sys.platform == "win32", reason="it needs links")
def test_onnx_runtime_need_not_be_installed(run, tmp_path):
    """Nor tinyinfer, in another environment that the program starts."""
    import onnxruntime

    packages = Path(onnxruntime.__file__).parents[1]
    without = [path.name for path in packages.iterdir() if "onnxruntime" not in path.name]
    for folder, names in {"without": without, "other": ["numpy", "onnxruntime"]}.items():
        (tmp_path / folder).mkdir()
        for name in names:
            (tmp_path / folder / name).symlink_to(packages / name)
    script = f"""
import importlib.metadata, importlib.util, sys
sys.path[:] = ["without" if entry == {str(packages)!r} else entry for entry in sys.path]
import tinyinfer as ti
assert importlib.util.find_spec("onnxruntime") is None
ti.replace_onnxruntime(device="cpu")
import onnxruntime
assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
assert importlib.util.find_spec("onnxruntime.quantization") is None
print(onnxruntime.get_device(), flush=True)

import os, subprocess
(path := os.environ["PYTHONPATH"].split(os.pathsep))[2:] = ["other"]
other = "import onnxruntime; print(onnxruntime.InferenceSession.__module__)"
os.environ["PYTHONPATH"] = os.pathsep.join(path)
subprocess.run([sys.executable, "-S", "-c", other], check=True)"""
    assert succeeded(run(script)).split() == ["CPU", "onnxruntime.capi.onnxruntime_inference_collection"]


def test_a_program_runs_on_the_stand_in(run, tmp_path):
    saved(identity(), tmp_path / "model.onnx")
    script = """
import onnxruntime
session = onnxruntime.InferenceSession("model.onnx")
print(session.context, session.run(None, {"x": [2]})[0].item())"""
    assert succeeded(run(script, *EXEC, "--device", "cpu", "job.py")) == "None 2.0\n"


def test_nothing_is_replaced_by_a_wrong_call():
    path = sys.path.copy()
    for mistake in ({"precision": "half"}, {"device": "cuda"}):
        with pytest.raises(ti.InputError, match="must be"):
            ti.replace_onnxruntime(**mistake)
    assert sys.path == path
