"""The commands in the README, in docs/ and in the help.

Those of tinyinfer, and the benchmarks that can be made small, are run. Of the others, each test's name says
the little that it checks.
"""

import io
import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from collections import defaultdict
from pathlib import Path
from unittest import mock

import pytest

from tests.manual.pages import PAGES, ROOT, commands, offline
from tests.processes import python
from tinyinfer.batch.worker import Worker
from tinyinfer.cli import COMMANDS

# Benchmarks that are run, with these arguments after their own to make them small.
SMALL_BENCHMARKS = {
    "benchmarks.batch": "--files 20",
    "benchmarks.distance": "--rows 64 --length 8 --batch 2",
    "benchmarks.profiler_overhead classifier.onnx": "--runs 1",
    "benchmarks.trace_tiling": "",
    "benchmarks.trace_views": "",
    "benchmarks.traces": "--sizes --runs 1",
}
# Placeholders, and what is too large or not installed.
STAND_INS = {
    "MODEL": "classifier.onnx",
    "TRACE": "resnet.json.gz",
    "trace_views large.json": "trace_views resnet.json.gz",
    "1000000000": "1",
    "--old-plugin old/bin/python": "",
}
NOT_RUN = {
    "cd": "it has no effect on its own",
    "git clone": "needs the network",
    "ssh": "needs another machine",
    "sudo apt-get": "changes the system",
    "python -m venv": "an install; tests/test_packaging.py does one",
    "source": "an install",
    ". ": "an install",
    "old/bin/pip": "installs a rival",
    "python -m http.server": "serves until it is stopped",
    "python -m benchmarks.scaling": "takes minutes, and has no options",
    "python examples/": "tests/test_examples.py runs each",
    "tensorboard": "serves until it is stopped; tests/viewer starts it",
    "ray start": "needs several machines; tests/batch starts a Ray on one",
}


def by_kind():
    kinds = defaultdict(list)
    for command in commands():
        text = offline(command).partition(" > ")[0].replace(".venv/bin/", "").replace("python3", "python")
        for placeholder, stand_in in STAND_INS.items():
            text = text.replace(placeholder, stand_in)
        words, environment = shlex.split(text), {}
        while re.fullmatch(r"[A-Z_]+=.*", words[0]):
            environment.update([words.pop(0).split("=", 1)])
        match words:
            case _ if " ".join(words).startswith(tuple(NOT_RUN)):
                continue
            case ["tinyinfer", *arguments] | ["python", "-m", "tinyinfer", *arguments]:
                kind = "tinyinfer"
            case ["python", "-m", *arguments]:
                small = [more for name, more in SMALL_BENCHMARKS.items() if f"-m {name} " in f"{text} "]
                kind, arguments = ("small", arguments + small[0].split()) if small else ("module", arguments)
            case [kind, *arguments]:
                pass
        is_slow = (kind, *arguments[:1]) == ("tinyinfer", "tune")  # it compiles every variant
        kinds[kind].append(
            pytest.param(arguments, environment, id=command, marks=[pytest.mark.full] * is_slow)
        )
    return kinds


KINDS = by_kind()


def each(kind):
    return pytest.mark.parametrize(("arguments", "environment"), KINDS[kind])


def test_each_command_is_checked_here_or_has_a_reason_not_to_be():
    assert KINDS.keys() == {"tinyinfer", "small", "module", "make", "pip", "npm"}


@each("tinyinfer")
def test_a_command_of_tinyinfer_runs(arguments, environment, cli, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    # The viewer opens its folder and a free port, but does not wait for visitors.
    monkeypatch.setattr("tinyinfer.viewer.server.Server.run", lambda server: None)
    if arguments[0] == "view":
        arguments = [*arguments, "--host", "127.0.0.1", "--port", "0", "--no-browser"]
    # So does `serve`. `chat` gets its question from a pipe.
    monkeypatch.setattr("tinyinfer.language.server.app.server_for", lambda app, listener: mock.Mock())
    if arguments[0] == "serve":
        arguments = [*arguments, "--host", "127.0.0.1", "--port", "0"]
    if arguments[0] in ("chat", "serve"):  # which saves seconds of compiling
        arguments = [*arguments, "--device", "cpu"]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"Hi")))
    # Ray is replaced by one worker here. tests/batch/test_on_ray.py runs the real one.
    monkeypatch.setattr("tinyinfer.batch.on_ray.require_ray", lambda: None)
    monkeypatch.setattr("tinyinfer.batch.on_ray.outcomes_on_ray", outcomes_here)
    if arguments[0] == "exec":  # the program would take this process's place
        done = python("-m", "tinyinfer", "exec", "--device", "cpu", *arguments[1:])
        assert done.returncode == 0 and done.stdout, done.stderr
        return
    result = cli(*arguments)
    assert result.status == 0 and result.out, result.err


def outcomes_here(job, files, address, workers):
    return Worker(job, None).outcomes(files)


@each("small")
def test_a_benchmark_runs_when_made_small(arguments, environment):
    path = os.pathsep.join([str(ROOT), *sys.path])
    result = python("-m", *arguments, PYTHONPATH=path, **environment)
    assert result.returncode == 0 and (result.stdout or Path("large.json").stat().st_size), result.stderr


@each("module")
def test_the_help_of_a_slow_module_names_the_options_shown(arguments, environment):
    """These take minutes, a GPU or rival runtimes."""
    result = python("-m", arguments[0], "--help", PYTHONPATH=os.pathsep.join([str(ROOT), *sys.path]))
    assert result.returncode == 0, result.stderr
    assert {word for word in arguments if word.startswith("--")} <= set(
        re.findall(r"--[\w-]+", result.stdout)
    )


@each("make")
def test_a_make_target_exists(arguments, environment):
    """Each installs first, and one of them is this test."""
    assert subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, capture_output=True).returncode == 0


@each("pip")
def test_the_extras_of_an_install_exist(arguments, environment):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    ours = re.findall(r"(?:\.|tinyinfer)(\[.*?\])", " ".join(arguments))
    extras = re.findall(r"[\w-]+", "".join(ours))
    assert set(extras) <= project["optional-dependencies"].keys()


@each("npm")
def test_an_npm_script_exists(arguments, environment):
    assert arguments[-1] in json.loads((ROOT / "web" / "package.json").read_text("utf-8"))["scripts"]


@pytest.mark.parametrize("name", [command.__name__ for command in COMMANDS])
def test_each_command_has_its_section(name):
    assert f"\n## {name}\n" in PAGES["commands.md"] and f"(#{name})" in PAGES["commands.md"]
