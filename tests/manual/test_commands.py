"""Every command in the README, in docs/ and in the help is run, or is an exception that is listed here."""

import json
import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest

from tests.manual.pages import PAGES, ROOT, commands, offline
from tests.processes import python
from tinyinfer.batch.worker import Worker
from tinyinfer.cli import COMMANDS

# Benchmarks that run here, with these arguments in place of their own. The others take minutes, a GPU or
# rival runtimes, so their own parsers check their arguments and nothing more.
CHEAP_BENCHMARKS = {"benchmarks.batch": "--files 20 --device cpu"}
# Other programs, of which only the shell's syntax is checked, and why.
ONLY_SYNTAX = {
    "cd": "it has no effect on its own",
    "git clone": "needs the network",
    "ssh": "needs another machine",
    "sudo apt-get": "changes the system",
    "python -m venv": "an install; tests/test_packaging.py does one",
    "source": "an install",
    ". ": "an install",
    "old/bin/pip": "installs a rival",
    "python -m http.server": "serves until it is stopped",
    "tensorboard": "serves until it is stopped; tests/viewer starts it",
    "ray start": "needs several machines; tests/batch starts a Ray on one",
}


def tinyinfer(arguments, cli, monkeypatch):
    # The viewer opens its folder and a free port, but does not wait for visitors.
    monkeypatch.setattr("tinyinfer.viewer.server.Server.run", lambda server: None)
    if arguments[0] == "view":
        arguments += ["--host", "127.0.0.1", "--port", "0", "--no-browser"]
    # Ray is replaced by one worker here. tests/batch/test_on_ray.py runs the real one.
    monkeypatch.setattr("tinyinfer.batch.on_ray.require_ray", lambda: None)
    monkeypatch.setattr("tinyinfer.batch.on_ray.outcomes_on_ray", outcomes_here)
    result = cli(*arguments)
    assert result.status == 0 and result.out, result.err


def outcomes_here(job, files, address, workers):
    return Worker(job, None).outcomes(files)


def module(name, arguments):
    if name in CHEAP_BENCHMARKS:
        result = python("-m", name, *CHEAP_BENCHMARKS[name].split(), PYTHONPATH=str(ROOT))
        assert result.returncode == 0 and result.stdout, result.stderr
    elif "argparse" in ROOT.joinpath(*name.split(".")).with_suffix(".py").read_text("utf-8"):
        result = python(Path(__file__).with_name("parse_only.py"), name, *arguments, PYTHONPATH=str(ROOT))
        assert result.stdout == "parsed\n", result.stderr
    else:
        assert not [argument for argument in arguments if argument.startswith("-")]


def marked(command):
    """Tuning compiles every variant, which is too slow for the quick tests."""
    return pytest.param(command, marks=[pytest.mark.full] * command.startswith("tinyinfer tune"))


@pytest.mark.parametrize("command", list(map(marked, commands())))
def test_a_command_works(command, cli, monkeypatch):
    words = shlex.split(offline(command).partition(" > ")[0].replace(".venv/bin/", ""))
    while re.fullmatch(r"[A-Z_]+=.*", words[0]):
        monkeypatch.setenv(*words.pop(0).split("=", 1))
    match words:
        case ["tinyinfer", *arguments] | ["python", "-m", "tinyinfer", *arguments]:
            tinyinfer(arguments, cli, monkeypatch)
        case ["python", "-m", name, *arguments] if name.startswith(("benchmarks.", "tests.")):
            module(name, arguments)
        case ["python", path] if path.startswith("examples/"):  # tests/test_examples.py runs each
            assert (ROOT / path).is_file()
        case ["make", *targets]:  # each installs first, and one of them is this test
            assert (
                subprocess.run(["make", "--dry-run", *targets], cwd=ROOT, capture_output=True).returncode == 0
            )
        case ["pip", "install", *_]:  # tests/test_packaging.py does an install
            project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
            extras = re.findall(r"[\w-]+", "".join(re.findall(r"\[.*\]", command)))
            assert set(extras) <= project["optional-dependencies"].keys()
        case ["npm", "run", script]:  # needs Node
            assert script in json.loads((ROOT / "web" / "package.json").read_text("utf-8"))["scripts"]
        case _:
            assert " ".join(words).replace("python3", "python").startswith(tuple(ONLY_SYNTAX))
            assert subprocess.run(["sh", "-n", "-c", command]).returncode == 0


@pytest.mark.parametrize("name", [command.__name__ for command in COMMANDS])
def test_each_command_has_its_section(name):
    assert f"\n## {name}\n" in PAGES["commands.md"] and f"(#{name})" in PAGES["commands.md"]
