"""Other people's packages, each on ONNX Runtime and then, unchanged, under `tinyinfer exec`.

A program in programs/ ends by printing JSON: what must be equal, and numbers that must be close.
"""

import json
import os
import re
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.full

PROGRAMS = Path(__file__).with_name("programs")
# Optimum needs older libraries than the other tests, so scripts/setup.sh installs those apart.
OLDER_LIBRARIES = Path(sys.prefix, "optimum")
PACKAGES = {
    "rapidocr": ("read_text.py", ["Invoice 2041", "Total: $318.50"]),
    "piper-tts": ("speak.py", [12544, 9728]),  # samples, whose number the model computes
    "sentence-transformers": ("search.py", "Dough"),
    "silero-vad": ("find_speech.py", [{"start": 3616, "end": 11232}]),
    "magika": ("file_types.py", ["html", "python", "elf"]),
    "fastembed": ("embed.py", "Dough"),
}
THEN_COUNT_DISPATCHES = """
import runpy, sys
from tinyinfer.integrations.contexts import shared_context
runpy.run_path(sys.argv[1], run_name="__main__")
print(shared_context("gpu").stats.dispatches)
"""


def folders_of(package):
    return [str(OLDER_LIBRARIES)] * (package == "sentence-transformers")


def printed(package, *arguments):
    path = os.pathsep.join(filter(None, [*folders_of(package), os.environ.get("PYTHONPATH")]))
    # The time goes in compiling, so Mesa's optimiser is off. The other models here run with it.
    environment = os.environ | {"PYTHONPATH": path, "GALLIVM_PERF": "nopt"}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_gives_what_it_gives_on_onnx_runtime(package):
    name, answer = PACKAGES[package]
    *_, expected = printed(package, PROGRAMS / name)
    under_exec = ["-m", "tinyinfer", "exec", "--device", "gpu", "-c", THEN_COUNT_DISPATCHES]
    *_, actual, dispatches = printed(package, *under_exec, PROGRAMS / name)

    (expected_answer, expected_numbers), (actual_answer, numbers) = json.loads(expected), json.loads(actual)
    assert int(dispatches) > 0
    assert actual_answer == expected_answer == answer
    np.testing.assert_allclose(numbers, expected_numbers, rtol=0, atol=2e-4)


def test_the_docs_name_the_versions_that_are_tested():
    page = (Path(__file__).parents[2] / "docs" / "onnx-runtime.md").read_text("utf-8")
    listed = dict(re.findall(r"(?m)^\| `([\w-]+)` (\d[\d.]*)", page))
    for package in PACKAGES:
        installed = next(iter(distributions(name=package, path=[*folders_of(package), *sys.path])))
        assert listed[package] == installed.version
