"""Makes up the inputs that a user did not give, for timing a model or showing its plan."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tinyinfer.errors import InputError
from tinyinfer.inputs.files import only_input
from tinyinfer.ir.expr import evaluate
from tinyinfer.ir.model import Model, TensorInfo, computed_as
from tinyinfer.ir.types import FLOAT32, Array
from tinyinfer.runtime import Specializer, checked_feeds
from tinyinfer.runtime.specialization import Specialized, UnfitShapesError
from tinyinfer.runtime.state import ModelState

Shapes: TypeAlias = Mapping[str | None, tuple[int, ...]]  # by input name; None stands for the only input

_MAX_ELEMENTS = 1 << 32  # no kernel can index more


@dataclass(frozen=True)
class SampleInputs:
    """Inputs of settled shapes, and the model lowered for them."""

    specialized: Specialized
    feeds: dict[str, Array]  # those not given are placeholders, which take no memory
    made_up: tuple[str, ...]
    guessed: tuple[str, ...]  # inputs with an open dimension that was taken to be 1
    index_limits: dict[str, int]  # for inputs that index a table, such as token ids: its length

    def with_values(self) -> dict[str, Array]:
        """Seeded. Floats lie in [0, 1) and indices in their table; all else is 1, as in a mask."""
        random, feeds = np.random.default_rng(0), dict(self.feeds)
        for name in self.made_up:
            shape, dtype = feeds[name].shape, feeds[name].dtype
            if dtype.kind == "f":
                feeds[name] = np.asarray(random.random(shape, FLOAT32), dtype)
            elif name in self.index_limits:
                limit = min(self.index_limits[name], np.iinfo(dtype).max + 1)
                feeds[name] = np.asarray(random.integers(limit, size=shape), dtype)
            else:
                feeds[name] = np.ones(shape, dtype)
        return feeds


def sample_inputs(model: Model, given: Mapping[str, Array], shapes: Shapes) -> SampleInputs:
    """An open dimension takes the size that one of the same name has in `given` or `shapes`, or else 1."""
    known = _known_shapes(model.inputs, given, shapes)
    sizes = {
        dim: size
        for info in model.inputs
        for dim, size in zip(info.shape or (), known.get(info.name, ()), strict=False)
        if isinstance(dim, str)
    }
    missing = [info for info in model.inputs if info.name not in given]
    placeholders = {
        info.name: _placeholder(info, known[info.name] if info.name in known else _settled(info, sizes))
        for info in missing
    }
    guessed = tuple(
        info.name
        for info in missing
        if info.name not in known and any(not isinstance(d, int) and d not in sizes for d in info.shape or ())
    )
    checked = checked_feeds(model, {**given, **placeholders}, None)

    def require_given(name: str) -> None:
        if name in placeholders:
            raise InputError(
                f"the values of input {name!r} decide a shape, so it must be given, as in -i {name}=FILE"
            )

    with_state = ModelState(model, seed=0).added_to(checked)
    try:
        specialized = Specializer.of(model, symbolic=False).lower(with_state, require_given)
    except UnfitShapesError as error:
        if not guessed:
            raise
        names = ", ".join(map(repr, guessed))
        raise InputError(
            f"{error}. Open dimensions of {names} were taken to be 1; set them with --shape"
        ) from error
    limits: dict[str, int] = {}
    for name, limit, *_ in specialized.guards.index_limits:
        limits[name] = min(evaluate(limit, {}), limits.get(name, _MAX_ELEMENTS))
    feeds = {name: np.asarray(feed) for name, feed in checked.items()}
    return SampleInputs(specialized, feeds, tuple(placeholders), guessed, limits)


def _known_shapes(
    inputs: Sequence[TensorInfo], given: Mapping[str, Array], shapes: Shapes
) -> dict[str, tuple[int, ...]]:
    known = {name: array.shape for name, array in given.items()}
    names = [info.name for info in inputs]
    for key, shape in shapes.items():
        text = "x".join(map(str, shape))
        name = key or only_input(inputs, f"the shape {text}", f"--shape NAME={text}")
        if name not in names:
            raise InputError(f"--shape names the unknown input {name!r}. The model takes {names}")
        if known.setdefault(name, shape) != shape:
            raise InputError(f"input {name!r} has shape {list(known[name])}, and --shape says {text}")
    return known


def _settled(info: TensorInfo, sizes: Mapping[str, int]) -> tuple[int, ...]:
    if info.shape is None:
        raise InputError(f"the model gives no shape for input {info.name!r}: set one with --shape")
    return tuple(dim if isinstance(dim, int) else sizes.get(dim or "", 1) for dim in info.shape)


def _placeholder(info: TensorInfo, shape: tuple[int, ...]) -> Array:
    if math.prod(max(size, 1) for size in shape) > _MAX_ELEMENTS:
        raise InputError(f"input {info.name!r} of shape {list(shape)} is too large for any device")
    return np.broadcast_to(np.zeros((), FLOAT32 if info.dtype is None else computed_as(info.dtype)), shape)
