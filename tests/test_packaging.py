"""What a user installs works with no checkout beside it."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.full

CHECKOUT = Path(__file__).resolve().parents[1]


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def built_wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT, cwd=folder)
    (wheel,) = folder.glob("tinyinfer-*-py3-none-any.whl")
    return wheel


def test_a_fresh_install_runs_the_demo(tmp_path):
    environment = tmp_path / "venv"
    venv.create(environment, with_pip=True)
    scripts = Path(sysconfig.get_path("scripts", "venv", {"base": str(environment)}))
    python = scripts / "python"
    for requirement in (built_wheel(tmp_path), f"git+{CHECKOUT.as_uri()}"):
        run(python, "-m", "pip", "install", "--no-compile", requirement, cwd=tmp_path)
        location = run(python, "-c", "import tinyinfer; print(tinyinfer.__file__)", cwd=tmp_path)
        assert Path(location.strip()).resolve().is_relative_to(environment.resolve())
        assert set("0123456789") <= set(run(scripts / "tinyinfer", "demo", cwd=tmp_path))
        probe = "import importlib.metadata as m, onnxruntime as o; print(m.metadata(o.__name__))"
        assert "tinyinfer" in run(scripts / "tinyinfer", "exec", "-c", probe, cwd=tmp_path)
        run(python, "-m", "pip", "uninstall", "--yes", "tinyinfer", cwd=tmp_path)
