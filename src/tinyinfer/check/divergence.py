"""Finds the node at which a GPU's result leaves the reference's, and the nodes that need fp32.

Asking for every value at once would keep kernels from fusing, and store all of them in float32. The fault
might vanish with that. So the search bisects, and each trial asks for one node's results only.
"""

from __future__ import annotations

import bisect
import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from tinyinfer.check.onnx_runtime import OnnxRuntime
from tinyinfer.check.references import Comparison, NumpyReference, Pair, error_between
from tinyinfer.check.ties import Explanation
from tinyinfer.compiler import CompileOptions
from tinyinfer.engine import require_nodes
from tinyinfer.errors import InputError, TinyInferError
from tinyinfer.frontend.files import open_model
from tinyinfer.frontend.onnx.cutting import taking
from tinyinfer.frontend.onnx.file import OnnxFile, parse_onnx
from tinyinfer.frontend.onnx.functions import inlined
from tinyinfer.frontend.onnx.handover import node_outputs
from tinyinfer.frontend.onnx.model import OnnxModel
from tinyinfer.frontend.onnx.ops import OPERATORS
from tinyinfer.frontend.sources import is_json
from tinyinfer.gpu import GPUContext, device_of
from tinyinfer.inputs.files import read_inputs
from tinyinfer.inputs.samples import Shapes, sample_inputs
from tinyinfer.ir.model import computed_as
from tinyinfer.ir.steps import Item
from tinyinfer.ir.types import Array
from tinyinfer.runtime import Runner

_MAX_SINGLED_OUT = 8  # nodes to keep in fp32; each costs a search
_NEAREST = 8  # nodes before a tie that are compared too


@dataclass(frozen=True)
class Culprit:
    """A node whose inputs are in order, and whose result is not."""

    node: str
    operator: str
    result: Comparison
    nonfinite_inputs: tuple[Comparison, ...]  # with a NaN or an infinity that the reference has too
    explanation: Explanation | None = None  # if the node is right all the same


class Checker:
    def __init__(
        self,
        source: str,
        files: Iterable[str],
        shapes: Shapes,
        context: GPUContext,
        half: bool,
        keep_fp32: Sequence[str],
        tolerance: float,
    ) -> None:
        if is_json(file := open_model(source)):
            raise InputError(f"{file.what} is JSON, and check takes only ONNX models, not layer lists")
        parsed = parse_onnx(file, whole=True)
        # Without functions, the reference has the same values as the engine.
        model = self._load(replace(parsed, proto=inlined(parsed.proto, OPERATORS)))
        model.require_support()
        require_nodes(model, keep_fp32)
        sample = sample_inputs(model, read_inputs(files, model.inputs), shapes)
        self.guessed, self._feeds = sample.guessed, sample.with_values()
        self._context, self._half, self._kept, self.tolerance = context, half, frozenset(keep_fp32), tolerance
        self._outputs = tuple(dict.fromkeys(info.name for info in model.outputs))
        self._in_file = node_outputs(self._file)
        self.reference: NumpyReference | OnnxRuntime = NumpyReference(model, self._feeds)

    def _load(self, file: OnnxFile) -> OnnxModel:
        self._file, self._model = file, OnnxModel(file)
        steps = enumerate(self._model.steps)
        self._maker = {name: number for number, step in steps for name in step.writes if name}
        self.compare = cache(self._compared)
        return self._model

    def given(self, name: str) -> Checker:
        """The same check, with the GPU fed the reference's value for `name`."""
        (value,), other = self.reference.values([name]), copy.copy(self)
        other._load(taking(self._file, {name: value}))
        other._feeds = {**self._feeds, name: value.astype(computed_as(value.dtype))}
        return other

    def replayed(self, name: str, values: Mapping[str, Array]) -> Array:
        """What the reference makes of `name`, if it is fed `values` in place of its own."""
        file, feeds = taking(self._file, values), {**self._feeds, **values}
        if isinstance(self.reference, OnnxRuntime):
            return OnnxRuntime(file, feeds).values([name])[0]
        return NumpyReference(OnnxModel(file), feeds).values([name])[0]

    def prefer_onnxruntime(self) -> str | None:
        """Says what stands in the way, if the reference stays NumPy."""
        if self._model.is_random:
            return "ONNX Runtime would draw other random numbers"
        try:
            reference = OnnxRuntime(self._file, self._feeds)
            reference.values(self._outputs)
        except TinyInferError as error:
            return str(error)
        self.reference = reference
        return None

    def outputs(self) -> list[Comparison]:
        return self.compare(self._outputs)

    def diverges(self, value: Comparison) -> bool:
        return value.error > self.tolerance

    def culprit(self) -> Culprit | None:
        """The first node that diverges. If none does, the first to make an output's NaN or infinity."""
        for is_bad in (self.diverges, lambda x: x.nans > 0, lambda x: x.infinities > 0):
            for output in filter(is_bad, self.outputs()):
                if output.name in self._maker:
                    return self.culprit_behind(output, is_bad)
        return None

    def nodes_to_keep(self) -> list[str] | None:
        """Few nodes whose staying in fp32 brings every output within the tolerance; None if none would."""
        expected = self.reference.values(self._outputs)

        def suffice(names: Sequence[str]) -> bool:
            actual = self._on_gpu(self._outputs, self._kept.union(names))
            return max(map(error_between, actual, expected)) <= self.tolerance

        needed: list[str] = []
        candidates = [name for name in self._model.modules if name not in self._kept]
        if not suffice(candidates):
            return None
        # The shortest prefix that suffices ends in a node that is needed. Any others lie before it.
        while not suffice(needed):
            if len(needed) == _MAX_SINGLED_OUT:
                return [*candidates, *reversed(needed)]
            lengths = range(1, len(candidates))
            last = bisect.bisect_left(lengths, True, key=lambda n: suffice([*needed, *candidates[:n]]))
            needed.append(candidates[last])
            candidates = candidates[:last]
        return needed[::-1]

    def culprit_behind(self, bad: Comparison, is_bad: Callable[[Comparison], bool]) -> Culprit:
        cleared: set[int] = set()
        while True:
            number = self._maker[bad.name]
            suspects = sorted(self._before(number) - cleared)
            # A fault may fade on its way, so the inputs are tried last, even if a later node cleared them.
            tried = [suspects[len(suspects) // 2]] if suspects else self._parents(number)
            results = [value for other in tried for value in self._results(other)]
            if worse := next(filter(is_bad, results), None):
                bad = worse
            elif suspects:
                cleared |= {*tried, *self._before(tried[0])}
            else:
                step = self._model.steps[number]
                fed = [Comparison.of(name, x, x) for name, x in self._feeds.items() if name in step.reads]
                odd = (x for x in (*results, *fed) if x.name in step.reads and (x.nans or x.infinities))
                return Culprit(step.name, step.kind, bad, tuple(odd))

    def maker_of(self, name: str) -> Item:
        return self._model.steps[self._maker[name]]

    def computed_inputs(self, name: str) -> list[str]:
        """The inputs of the node that makes `name`, as far as other nodes make them."""
        reads = dict.fromkeys(self.maker_of(name).reads)
        return [x for x in reads if x in self._maker and x in self._in_file]

    def just_before(self, name: str) -> list[Comparison]:
        """The values that lie the fewest nodes before `name`, from one run."""
        found = [name]
        for later in found:
            found += [x for x in self.computed_inputs(later) if x not in found and len(found) <= _NEAREST]
        return self.compare(tuple(found[1:]))

    def results_before(self, name: str, wanted: Callable[[Item], bool]) -> list[str]:
        """Those of the nodes that `name` depends on and that are `wanted`, in the order in which they run."""
        steps = filter(wanted, (self._model.steps[n] for n in sorted(self._before(self._maker[name]))))
        return [x for step in steps for x in step.writes if x in self._in_file]

    def pairs(self, names: Sequence[str]) -> list[Pair]:
        return list(map(Pair, self._on_gpu(names, self._kept), self.reference.values(names))) if names else []

    def _parents(self, number: int) -> list[int]:
        return sorted({self._maker[name] for name in self._model.steps[number].reads if name in self._maker})

    def _before(self, number: int) -> set[int]:
        found, pending = set(), [number]
        while pending:
            new = [parent for parent in self._parents(pending.pop()) if parent not in found]
            found.update(new)
            pending += new
        return found

    def _results(self, number: int) -> list[Comparison]:
        names = tuple(name for name in self._model.steps[number].writes if name in self._in_file)
        return self.compare(names) if names else []

    def _compared(self, names: tuple[str, ...]) -> list[Comparison]:
        return [Comparison.of(name, *pair) for name, pair in zip(names, self.pairs(names), strict=True)]

    def _on_gpu(self, names: Sequence[str], kept: frozenset[str]) -> list[Array]:
        options = CompileOptions(half=self._half, keep_fp32=kept)
        runner = Runner(device_of(self._context), self._model.giving(names), options, tune=None, seed=0)
        return [np.asarray(value) for value in runner.run(self._feeds)]
