"""Writes each model's plans as text. Usage: python dump.py MODELS OUTPUT

Of a model with several stages only the first is executable, since the others depend on computed values.
"""

import dataclasses
import hashlib
import sys
import warnings
from pathlib import Path

import numpy as np

from tinyinfer.compiler import CompileOptions
from tinyinfer.frontend import read_model
from tinyinfer.ir.evaluate import value_of
from tinyinfer.plan import MatrixUnit, Target
from tinyinfer.runtime import Specializer, checked_feeds
from tinyinfer.runtime.state import ModelState

LARGE_GPU = Target(2**31 - 256, 16, 49152, 1024, cores=128, subgroup=32, matrix_unit=MatrixUnit(16, 32))
SETTINGS = {"default limits, fp32": (Target(), False), "large GPU, fp16": (LARGE_GPU, True)}


def plans(folder):
    model = read_model(folder / "model.onnx")
    specializer = Specializer.of(model, symbolic=True)
    for run in sorted(folder.glob("*.npz")):
        feeds = ModelState(model, seed=0).added_to(checked_feeds(model, dict(np.load(run)), None))
        specialized = specializer.lower(feeds)
        for setting, (target, half) in SETTINGS.items():
            yield f"# Run {run.stem}, {setting}"
            yield from lines(specialized.compile(CompileOptions(target, half, on_host=frozenset(feeds))))


def lines(executable):
    plan = executable.plan
    for name, port in (*plan.inputs.items(), *plan.outputs.items()):
        yield f"{name}: buffer {port.buffer}, {port.dtype}{list(port.shape)}"
    for number, buffer in enumerate(plan.buffers):
        yield f"buffer {number}: {buffer.role} {list(buffer.sizes)} {contents(executable, buffer)}"
    for dispatch in plan.dispatches:
        yield " ".join(
            f"{field.name}={value}"
            for field in dataclasses.fields(dispatch)
            if field.name != "source" and (value := getattr(dispatch, field.name))
        )
        yield dispatch.source


def contents(executable, buffer):
    if buffer.role != "weight":
        return ""
    return hashlib.sha256(value_of(executable.weights[buffer.name]).tobytes()).hexdigest()[:12]


def main(models, output):
    warnings.simplefilter("ignore")
    output.mkdir()
    for folder in sorted(models.iterdir()):
        (output / f"{folder.name}.txt").write_text("\n".join(plans(folder)) + "\n", "utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
