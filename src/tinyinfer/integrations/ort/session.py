"""ONNX Runtime's calling convention, over an engine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tinyinfer.engine import InferenceEngine
from tinyinfer.errors import InputError
from tinyinfer.frontend import ModelSource
from tinyinfer.frontend.onnx.file import type_name
from tinyinfer.frontend.onnx.model import Metadata, OnnxModel
from tinyinfer.gpu import GPUContext, Resource, list_adapters
from tinyinfer.ir.model import TensorInfo

_ON_GPU, _ON_NUMPY = "WebGpuExecutionProvider", "CPUExecutionProvider"
# The keywords that ONNX Runtime reads. Any other is refused, so that a misspelt `precision` is not lost.
_FOREIGN_KEYWORDS = frozenset({"disabled_optimizers", "enable_fallback", "read_config_from_model"})


@dataclass(frozen=True)
class NodeArg:
    """An input or output, as ONNX Runtime describes one."""

    name: str
    type: str
    shape: list[int | str | None]


class InferenceSession(Resource):
    """Stands in for `onnxruntime.InferenceSession`. Threads may share it.

    `sess_options`, `providers` and `provider_options` have no effect: they name parts of ONNX Runtime.
    `ctx`, `precision` and `device` are those of `InferenceEngine`.
    """

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: object = None,
        providers: Sequence[object] | None = None,
        provider_options: Sequence[object] | None = None,
        *,
        ctx: GPUContext | None = None,
        precision: Literal["fp32", "fp16"] = "fp32",
        device: Literal["auto", "gpu", "cpu"] = "auto",
        **foreign: object,
    ) -> None:
        if unknown := sorted(foreign.keys() - _FOREIGN_KEYWORDS):
            raise InputError(f"InferenceSession has no argument {unknown[0]!r}")
        self._engine = InferenceEngine(ctx, precision, device).load_model(path_or_bytes)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None
    ) -> list[Any]:
        """The outputs in `output_names`, in that order; or all of them, if it is None or empty."""
        if isinstance(output_names, str):
            raise InputError(f"output_names must be a list, such as [{output_names!r}], or None")
        wanted = list(output_names or ())
        if isinstance(input_feed, Mapping):  # the engine has words for anything else
            input_feed = {name: _detached(value) for name, value in input_feed.items()}
        results = self._engine.run(input_feed, wanted or None)
        return [results[name] for name in wanted or [info.name for info in self._engine.outputs]]

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(info) for info in self._engine.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(info) for info in self._engine.outputs]

    def get_modelmeta(self) -> Metadata:
        """Exporters keep such things as class names in its `custom_metadata_map`."""
        model = self._engine._current().model
        return model.metadata if isinstance(model, OnnxModel) else Metadata()

    def get_providers(self) -> list[str]:
        """What runs the model, by ONNX Runtime's name for it."""
        return [_ON_GPU if self._engine.context else _ON_NUMPY]

    def destroy(self) -> None:
        """Free the model's memory."""
        self._engine.destroy()


def get_available_providers() -> list[str]:
    """What can run a model on this machine, the best first, by ONNX Runtime's names."""
    return [_ON_GPU, _ON_NUMPY] if list_adapters() else [_ON_NUMPY]


def _detached(value: Any) -> Any:
    """torch lets NumPy view a tensor only once it is out of the autograd graph."""
    return value.detach() if getattr(value, "requires_grad", False) else value


def _node_arg(info: TensorInfo) -> NodeArg:
    return NodeArg(info.name, type_name(info.dtype), list(info.shape or ()))
