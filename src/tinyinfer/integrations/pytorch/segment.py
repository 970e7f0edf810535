"""Runs one segment of a graph on the engine, with its weights as they are at each call."""

from __future__ import annotations

import threading
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch import fx

from tinyinfer.engine import InferenceEngine
from tinyinfer.errors import InputError, LimitError, ModelError, TinyInferWarning
from tinyinfer.frontend.onnx.file import ModelProto
from tinyinfer.frontend.onnx.in_memory import with_weights
from tinyinfer.frontend.onnx.model import OnnxModel
from tinyinfer.frontend.pytorch.translation import to_onnx
from tinyinfer.integrations.pytorch.boundary import Port, Subgraph
from tinyinfer.integrations.pytorch.watching import Watch

_Loaded: TypeAlias = tuple[InferenceEngine, dict[int, Port]]  # and what it is fed, by position
_lock = threading.Lock()  # one for all, since segments share their weights' watches


def translated(subgraph: Subgraph) -> ModelProto:
    """Raises `ModelError` unless the engine has all its operators."""
    proto = to_onnx(subgraph.ported)
    OnnxModel(with_weights(proto, {})).require_operators()
    return proto


class _Instance:
    """A segment with one module's weights. Dynamo runs all modules of a class through the same graph."""

    def __init__(self, held: Sequence[int]) -> None:
        self._held = held  # the positions of the inputs that are the engine's constants
        self._watch: Watch | None = None
        self._last_changed: set[int] = set()
        self._loaded: list[_Loaded] = []  # a watch empties it, so that no stale weights stay on the GPU

    def loaded(self, args: Sequence[Any], load: Callable[[Sequence[Any], Sequence[int]], _Loaded]) -> _Loaded:
        held = self._held
        changed = {held[n] for n in self._watch.changes([args[n] for n in held])} if self._watch else set()
        # What changes from each call to the next, such as a cache, is fed instead of being compiled in.
        restless, self._last_changed = changed & self._last_changed, changed
        if changed or not (current := self._loaded[:]):
            self._loaded.clear()
            self._held = held = [n for n in held if n not in restless]
            self._watch = None  # it holds memory that may have been replaced
            self._watch = Watch([args[n] for n in held], self._loaded.clear)
            self._loaded[:] = current = [load(args, held)]
        return current[0]


class Segment(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, subgraph: Subgraph, options: Mapping[str, Any]) -> None:
        super().__init__()
        self._proto, self._in_pytorch = translated(subgraph), fx.GraphModule({}, subgraph.plain).forward
        self._feeds, self._results, self._weights = subgraph.feeds, subgraph.results, subgraph.weights
        self._options = options
        self._parameters_at: list[int] | None = None
        self._instances: dict[tuple[int, ...], _Instance] = {}
        self._failures: set[tuple[Any, ...]] = set()  # the shapes for which it does not compile

    def forward(self, *args: Any) -> list[Any]:
        if self._failures and _shapes(args) in self._failures:
            return list(self._in_pytorch(*args))
        try:
            with _lock:
                engine, feeds = self._instance_for(args).loaded(args, self._load)
            found = engine.run({port.name: port.to_engine(args[n]) for n, port in feeds.items()})
        except (ModelError, LimitError, InputError) as error:
            failure = str(error)
        else:
            return [port.to_torch(x) for port, x in zip(self._results, found.values(), strict=True)]
        results = list(self._in_pytorch(*args))  # if the inputs are at fault, this raises PyTorch's error
        if not self._failures:
            warnings.warn(f"PyTorch runs what tinyinfer cannot: {failure}", TinyInferWarning, stacklevel=2)
        self._failures.add(_shapes(args))
        return results

    def _instance_for(self, args: Sequence[Any]) -> _Instance:
        if self._parameters_at is None:
            self._parameters_at = [n for n in self._weights if isinstance(args[n], torch.nn.Parameter)]
        parameters = [args[n] for n in self._parameters_at]
        if (key := tuple(map(id, parameters))) not in self._instances:
            self._instances[key] = _Instance(self._weights)
            for parameter in parameters:
                weakref.finalize(parameter, _forget, weakref.ref(self), key)
        return self._instances[key]

    def _load(self, args: Sequence[Any], held: Sequence[int]) -> _Loaded:
        if any(args[n].dtype != self._feeds[n].dtype for n in held):  # PyTorch 2.11 does not guard that
            raise ModelError("weights whose type has changed, until you call torch.compiler.reset()")
        weights = {self._feeds[n].name: self._feeds[n].to_engine(args[n]) for n in held}
        model = OnnxModel(with_weights(self._proto, weights), is_keyed_by_content=True)
        model.expects_changing_sizes = True
        kept = [name for name in self._options.get("keep_fp32", ()) if name in model.modules]
        engine = InferenceEngine(**{**self._options, "keep_fp32": kept}).load_model(model)
        return engine, {n: port for n, port in self._feeds.items() if port.name not in weights}


def _forget(segment: weakref.ref[Segment], key: tuple[int, ...]) -> None:
    if alive := segment():
        alive._instances.pop(key, None)


def _shapes(args: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(getattr(x, "shape", None) for x in args)
