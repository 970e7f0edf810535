"""The demo: classifies the handwritten digits that ship in the package."""

from __future__ import annotations

import warnings
from importlib import resources
from typing import Any

import numpy as np
from PIL import Image

from tinyinfer.engine import InferenceEngine
from tinyinfer.ir.types import Array
from tinyinfer.measurement.timing import Timings, time_model

_ASSETS = resources.files("tinyinfer") / "demo"
_FILES = [f"digit_{digit}.png" for digit in range(10)]


def classify_digits(engine: InferenceEngine) -> tuple[list[dict[str, Any]], Timings]:
    """A prediction for each image, and the time that all ten take as one batch."""
    batch = np.stack([_read_image(name) for name in _FILES])
    model = (_ASSETS / "digits.onnx").read_bytes()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the times drift")  # as they do while any GPU wakes up
        timings = time_model(engine, model, {"image": batch}, runs=50, warmup=5)
    predictions = [
        {"image": name, "digit": int(probabilities.argmax()), "probability": float(probabilities.max())}
        for name, probabilities in zip(_FILES, engine.infer(batch), strict=True)
    ]
    return predictions, timings


def _read_image(name: str) -> Array:
    with (_ASSETS / name).open("rb") as file, Image.open(file) as image:
        return np.asarray(image, np.float32)[np.newaxis] / 255
