"""ONNX's backend interface, which its test suite and some converters call. The module itself is the backend.

    import tinyinfer.onnx_backend as backend

    (logits,) = backend.prepare(model).run([pixels])

The device "CUDA", which is ONNX's word for a GPU, means the best WebGPU adapter. "CPU" means NumPy.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from tinyinfer.engine import InferenceEngine
from tinyinfer.errors import InputError, ModelError, NoAdapterError
from tinyinfer.frontend import read_model
from tinyinfer.gpu import GPUContext

__all__ = ["Backend", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class _Prepared(base.BackendRep):
    def __init__(self, engine: InferenceEngine) -> None:
        self._engine = engine
        self._outputs = base.namedtupledict("Outputs", [info.name for info in engine.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the model's order, or a lone array. Outputs go by position or name."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [x.name for x in self._engine.inputs]
            if len(values) != len(names):
                raise InputError(f"the model takes the inputs {names}, and got {len(values)}")
            inputs = dict(zip(names, values, strict=True))
        results = self._engine.run(inputs)
        return self._outputs(*(results[info.name] for info in self._engine.outputs))


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CUDA", **options: Any) -> base.BackendRep:
        """The options `ctx` and `precision` go to the engine. ONNX's test runner passes others too."""
        if not cls.supports_device(device):
            raise InputError(
                f"the device must be 'CPU', or 'CUDA' where there is a WebGPU adapter, not {device!r}"
            )
        on_gpu = device != "CPU"
        context = options.get("ctx") or (_shared_context() if on_gpu else None)
        engine = InferenceEngine(context, options.get("precision", "fp32"), "gpu" if on_gpu else "cpu")
        return _Prepared(engine.load_model(model))

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CUDA", **options: Any) -> bool:
        try:
            read_model(model).require_support()
        except ModelError:
            return False
        return cls.supports_device(device)

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Any, device: str = "CUDA", **options: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **options).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CUDA",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        """Takes an array for each input that the node names. `opset_version` is by default the latest."""
        names = [name for name in node.input if name]
        if len(inputs) != len(names):
            raise InputError(f"the node takes the inputs {names}, and got {len(inputs)}")
        feeds = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        types = {name: helper.np_dtype_to_tensor_dtype(np.asarray(x).dtype) for name, x in feeds.items()}
        typed = [helper.make_tensor_value_info(name, type, None) for name, type in types.items()]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", options.get("opset_version", onnx.defs.onnx_opset_version()))
        model = helper.make_model(helper.make_graph([node], "node", typed, outputs), opset_imports=[opset])
        return cls.run_model(model, feeds, device, **options)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device == "CPU" or (device in ("CUDA", "CUDA:0") and _shared_context() is not None)


@cache
def _shared_context() -> GPUContext | None:
    """One for all models, so that they share its compiled kernels."""
    try:
        return GPUContext()
    except NoAdapterError:
        return None


is_compatible, prepare, supports_device = Backend.is_compatible, Backend.prepare, Backend.supports_device
run_model, run_node = Backend.run_model, Backend.run_node
