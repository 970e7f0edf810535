"""The sizes that a caller expects for a model's open dimensions, and stand-ins for inputs of those sizes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from tinyinfer.errors import InputError, LimitError
from tinyinfer.ir.expr import Expr, Integer, evaluate, size_variable
from tinyinfer.ir.guards import MAX_SYMBOLIC_SIZE
from tinyinfer.ir.model import Model, TensorInfo, computed_as
from tinyinfer.ir.steps import RANDOM_KEY
from tinyinfer.ir.types import FLOAT32, INT64, Array, DType
from tinyinfer.runtime.feeds import Feed
from tinyinfer.runtime.specialization import Sizes

_MAX_COMBINATIONS = 1 << 26  # each is tried against the guards, in about 0.1 µs
_CHUNK = 1 << 18


class SizeRanges:
    """`held` has the shapes of the state's stores. A state that grows is taken to be empty."""

    def __init__(
        self,
        model: Model,
        given: Mapping[str, object],
        example: Mapping[str, Feed],
        held: Mapping[str, tuple[int, ...]],
    ) -> None:
        self.example, self._fixed = example, dict[str, Feed]()
        inputs = [*model.inputs, *(info for info in model.optional_inputs if info.name in example)]
        known = {name: feed.shape for name, feed in example.items()} | dict(held)
        if model.is_random:
            inputs.append(TensorInfo(RANDOM_KEY, np.dtype(np.uint32), (4,)))
        for state in model.state:
            shape = state.shape and tuple(0 if n == state.axis else x for n, x in enumerate(state.shape))
            inputs.append(TensorInfo(state.feeds[0], state.dtype, shape))
            for name in state.feeds[1:]:
                inputs.append(TensorInfo(name, INT64, ()))
                self._fixed[name] = np.array(0, INT64).view(Sizes)
        dims = {info.name: _dimensions(info, known.get(info.name)) for info in inputs}
        self.ranges = _ranges(dims, given, known)
        self.shapes = {name: tuple(map(self._expression, shape)) for name, shape in dims.items()}
        self._dtypes: dict[str, DType] = {
            info.name: example[info.name].dtype
            if info.name in example
            else computed_as(info.dtype or FLOAT32)
            for info in inputs
        }
        if (count := len(self)) > _MAX_COMBINATIONS:
            raise LimitError(
                f"the ranges hold {count:,} combinations of sizes, and warm_up takes {_MAX_COMBINATIONS:,}. "
                "Narrow them, or pass a range with a step"
            )

    def __len__(self) -> int:
        return min(math.prod(map(len, self.ranges.values())), 2**62)

    def combinations(self) -> Iterator[Array]:
        """All of them, the largest first, in arrays with a row for each dimension.

        They are float64, which is exact for any size and does not wrap around in a guard's products.
        """
        ranges = self.ranges.values()
        for end in range(len(self), 0, -_CHUNK):
            numbers = np.arange(end - 1, max(end - _CHUNK, 0) - 1, -1)
            steps = np.unravel_index(numbers, [*map(len, ranges)]) if ranges else ()
            rows = [each.start + each.step * step for each, step in zip(ranges, steps, strict=True)]
            yield np.array(rows, np.float64).reshape(len(ranges), len(numbers))

    def shapes_at(self, sizes: Any) -> dict[str, tuple[Any, ...]]:
        """`sizes` has a number or an array for each dimension."""
        named = dict(zip(self.ranges, sizes, strict=True))
        return {name: tuple(evaluate(dim, named) for dim in shape) for name, shape in self.shapes.items()}

    def feeds_at(self, sizes: list[int]) -> dict[str, Feed]:
        """The example's inputs where their shapes stay the same, and else zeros that take no memory."""
        feeds: dict[str, Feed] = {}
        for name, shape in self.shapes_at(sizes).items():
            feeds[name] = np.broadcast_to(np.zeros((), self._dtypes[name]), shape)
            if self.has_values(name):
                feeds[name] = self._fixed[name] if name in self._fixed else self.example[name]
        return feeds

    def has_values(self, name: str) -> bool:
        return name in self._fixed or (name in self.example and self.example[name].shape == self.shapes[name])

    def _expression(self, dim: int | str) -> Integer:
        if isinstance(dim, int):
            return dim
        if dim not in self.ranges:
            return sum(self._expression(int(part) if part.isdecimal() else part) for part in _summands(dim))
        return size_variable(dim) if len(self.ranges[dim]) > 1 else self.ranges[dim][0]

    def changing_places(self) -> Iterator[tuple[tuple[str, int], str]]:
        """Each input's name and axis whose size has a range, with the dimension's name."""
        for name, shape in self.shapes.items():
            yield from (((name, n), str(dim)) for n, dim in enumerate(shape) if isinstance(dim, Expr))


def _dimensions(info: TensorInfo, known: tuple[int, ...] | None) -> list[int | str]:
    """One that the model does not name is called after its place, as in `x[0]`."""
    if info.shape is None and known is None:
        raise InputError(f"the model gives no shape for {info.name!r}, so warm_up needs example inputs")
    shape = info.shape if info.shape is not None else (None,) * len(known or ())
    return [f"{info.name}[{axis}]" if dim is None else dim for axis, dim in enumerate(shape)]


def _summands(name: str) -> list[str]:
    return [part.strip() for part in name.split("+")]


def _ranges(
    dims: Mapping[str, list[int | str]], given: Mapping[str, object], known: Mapping[str, tuple[int, ...]]
) -> dict[str, range]:
    """For each open dimension, but those that are sums of others, such as `past_length + 1`."""
    names = list(dict.fromkeys(dim for shape in dims.values() for dim in shape if isinstance(dim, str)))
    sums = [x for x in names if "+" in x and all(y in names or y.isdecimal() for y in _summands(x))]
    names = [name for name in names if name in given or name not in sums]
    if unknown := [name for name in given if name not in names]:
        listed = f"The model's open ones are {names}" if names else "The model has no open ones"
        raise InputError(f"unknown dimension {unknown[0]!r}. {listed}")
    seen = {dim: size for name, shape in known.items() for dim, size in zip(dims[name], shape, strict=True)}
    if missing := [name for name in names if name not in given and name not in seen]:
        raise InputError(f"warm_up needs the sizes of {missing}, such as (1, 64) for 1 to 64")
    return {name: _range(name, given[name] if name in given else seen[name]) for name in names}


def _range(name: str, value: object) -> range:
    match (value, value) if isinstance(value, Integral) else value:
        case range() as sizes:
            if not sizes:
                raise InputError(f"{name} is {sizes}, which holds no size")
        case (Integral() as first, Integral() as last) if not isinstance(first, bool):
            if not (sizes := range(int(first), int(last) + 1)):
                raise InputError(f"the range of {name} is reversed: pass ({last}, {first})")
        case _:
            raise InputError(f"{name} must be a size, a range, or a pair such as (1, 64), not {value!r}")
    sizes = sizes if sizes.step > 0 else sizes[::-1]
    if sizes[0] < 0 or sizes[-1] > MAX_SYMBOLIC_SIZE:
        raise InputError(f"the sizes of {name} must be from 0 to {MAX_SYMBOLIC_SIZE:,}, not {value!r}")
    return sizes
