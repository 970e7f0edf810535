"""Runs one layer whose weights are among its inputs, for the operators and `Tensor.convert_layout`."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from tinyinfer.compiler import CompileOptions
from tinyinfer.errors import LimitError
from tinyinfer.gpu import DeviceArray, GPUContext, device_of
from tinyinfer.ir.graph import Node
from tinyinfer.ir.stages import Lowered
from tinyinfer.kernels import Choose, first_choice
from tinyinfer.runtime.builder import Builder
from tinyinfer.runtime.plan_cache import PlanCache
from tinyinfer.runtime.specialization import Specializer

_MAX_LAYERS = 512
_Layers: TypeAlias = LRUCache[Hashable, tuple[Specializer, PlanCache]]
# Plans last as long as their context, so that a new operator finds those of the ones before it.
_layers: WeakKeyDictionary[GPUContext, _Layers] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class SingleLayer:
    function: Callable[..., Node]
    parameters: Mapping[str, Any]

    def lower(self, inputs: Mapping[str, Node]) -> Lowered:
        return Lowered({"y": self.function(*inputs.values(), **self.parameters)})


def queue_layer(
    context: GPUContext,
    key: Hashable,
    inputs: Sequence[DeviceArray],
    layer: Callable[[], SingleLayer],
    choose: Choose = first_choice,
) -> DeviceArray:
    """`layer` is called only for a `key` that is new."""
    feeds = {str(number): x for number, x in enumerate(inputs)}
    with device_of(context) as device:
        if (found := _layers[context].get(key) if context in _layers else None) is None:
            builder = Builder(device, CompileOptions(choose=choose))
            found = Specializer(layer(), "", symbolic=True), PlanCache(builder)
            # Ctrl-C inside an update leaves an LRUCache's fields out of step, so it is taken out meanwhile.
            layers = _layers.pop(context, None) or LRUCache(_MAX_LAYERS)
            layers[key] = found
            _layers[context] = layers
        stage, plans = found
        loaded, extents = plans.find(stage, feeds)
        if part := next(iter(loaded.program.plan.output_parts.values()), None):
            raise LimitError(
                f"the result, {list(part.shape)}, takes more than the {device.target.max_binding_bytes:,} "
                "bytes that a Tensor on this device holds"
            )
        return loaded.program.queue(extents, feeds, keep=False)[0]
