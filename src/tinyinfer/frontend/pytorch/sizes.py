"""Holds a model to what PyTorch assumed of its open sizes. For others it might have taken another branch."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import lru_cache
from pathlib import Path
from traceback import FrameSummary
from typing import Any, NamedTuple
from unittest import mock

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._sympy.printers import PythonPrinter

from tinyinfer.errors import InputError

_TORCH = Path(torch.__file__).parent
_SIZE_ARITHMETIC = (_TORCH / "__init__.py", _TORCH / "fx" / "experimental", _TORCH / "utils")


def stacks_kept() -> AbstractContextManager[object]:
    """PyTorch notes which code asked about each size, but forgets that once it has traced."""
    return mock.patch.object(ShapeEnv, "cleanup")


class _Axis(NamedTuple):
    input: str
    number: int
    size: Any  # an expression in PyTorch's symbols
    least: int
    most: float


class SizeCheck:
    """Raises `InputError` when it is called with shapes that `exported` does not hold for.

    Args:
        names: Of the model's inputs.
        is_one_traced: Whether the tracer allowed for sizes of 1. `torch.export` by itself takes every size
            for 2 or more, and then lets 0 and 1 pass.
    """

    def __init__(self, exported: Any, names: Sequence[str], is_one_traced: bool) -> None:
        values = {node.name: node.meta["val"] for node in exported.graph.find_nodes(op="placeholder")}
        given = [
            values[x] for x in exported.graph_signature.user_inputs if isinstance(x, str) and x in values
        ]
        self._axes: list[_Axis] = []
        self._conditions: list[Any] = []
        for name, value in zip(names, given, strict=False):
            for number, size in enumerate(getattr(value, "shape", ())):
                if isinstance(size, torch.SymInt):
                    limits = _limits(exported, size, is_one_traced)
                    self._axes.append(_Axis(name, number, size.node.expr, *limits))
                    self._conditions = self._conditions or _conditions(size.node.shape_env)
        self._axes.sort(key=lambda axis: not axis.size.is_Symbol)  # the others are derived from those
        self._check_once = lru_cache(1024)(self._check)

    def __call__(self, shapes: Mapping[str, Sequence[int]]) -> None:
        self._check_once(tuple(shapes[x.input][x.number] if x.input in shapes else None for x in self._axes))

    def _check(self, sizes: Sequence[int | None]) -> None:
        values: dict[Any, Any] = {}
        for axis, size in zip(self._axes, sizes, strict=True):
            if size is not None and (demand := self._demand(axis, size, values)):
                found = f"axis {axis.number} of input {axis.input!r} is {size}"
                raise InputError(f"{found}, and the model was exported for {demand}")
        for condition in self._conditions:
            with suppress(ZeroDivisionError):
                if condition.xreplace(values) is sympy.false:
                    raise InputError(f"the model was exported only for {self._in_words(condition)}")

    def _demand(self, axis: _Axis, size: int, values: dict[Any, Any]) -> str | None:
        """What `size` fails to be. It adds to `values` the symbol that `size` decides."""
        if not axis.least <= size <= axis.most:
            return f"at least {axis.least}" if size < axis.least else f"at most {axis.most:.0f}"
        open_size = axis.size.xreplace(values)
        for symbol in open_size.free_symbols:
            if (step := open_size.coeff(symbol)).is_Integer and step:  # as in `2 * Dim("half") + 1`
                values[symbol] = (size - open_size.subs(symbol, 0)) // step
        expected = axis.size.xreplace(values)
        return self._in_words(axis.size) if expected.is_Integer and expected != size else None

    def _in_words(self, formula: Any) -> str:
        names = {str(axis.size): f"{axis.input}.shape[{axis.number}]" for axis in reversed(self._axes)}
        return re.sub(r"\bs\d+", lambda word: names.get(word[0], "n"), PythonPrinter().doprint(formula))


def _limits(exported: Any, size: torch.SymInt, is_one_traced: bool) -> tuple[int, float]:
    if not (bounds := exported.range_constraints.get(size.node.expr)):
        return 0, float("inf")
    origin = size.node.shape_env.var_to_range_sloc.get(size.node.expr)
    is_firm = bounds.lower > 2 or (is_one_traced and origin and _is_the_models([origin.lower.framework_loc]))
    return int(bounds.lower) if is_firm else 0, float(bounds.upper)


def _conditions(shape_env: Any) -> list[Any]:
    """PyTorch's operators ask whether a size is 1 only to choose strides, which changes no result."""
    return [
        shape_env.replace(assumed.expr)
        for some in shape_env.deferred_runtime_asserts.values()
        for assumed in some
        if not _excludes_one(assumed.expr) or _is_the_models(assumed.stack.summary())
    ]


def _excludes_one(condition: Any) -> bool:
    return any(1 in part.args for part in condition.atoms(sympy.Ne, sympy.Lt, sympy.Gt))


def _is_the_models(stack: Sequence[object]) -> bool:
    """Whether the code that asked about a size is outside PyTorch."""
    files = [Path(frame.filename) for frame in stack if isinstance(frame, FrameSummary)]
    callers = [file for file in files if not any(map(file.is_relative_to, _SIZE_ARITHMETIC))]
    return bool(callers) and not callers[-1].is_relative_to(_TORCH)
