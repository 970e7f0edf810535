"""What the runtime needs from a model, whatever its format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from tinyinfer.errors import InputError
from tinyinfer.ir.graph import Node
from tinyinfer.ir.ops import Constant
from tinyinfer.ir.stages import Lowered
from tinyinfer.ir.state import State
from tinyinfer.ir.types import FLOAT32, FLOAT64, DType


@dataclass(frozen=True)
class TensorInfo:
    """A model's input or output.

    In `shape`, a string or None is an open dimension. `shape` itself is None where the model gives no rank.
    """

    name: str
    dtype: DType | None
    shape: tuple[int | str | None, ...] | None

    def __str__(self) -> str:
        dims = ["..."] if self.shape is None else ["?" if dim is None else str(dim) for dim in self.shape]
        return f"{'?' if self.dtype is None else self.dtype}[{', '.join(dims)}]"


class Lowerable(Protocol):
    def lower(self, inputs: Mapping[str, Node]) -> Lowered: ...


class Model(ABC):
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    modules: Mapping[str, str]  # by a node's name, the dotted path of the module that it came from
    constants: Mapping[str, Constant]  # all its data, by key
    structure: str  # two models that have the same, and equal `constants`, are the same model
    unread: frozenset[str] = frozenset()  # constants that are only uploaded, so no plan depends on them
    optional_inputs: tuple[TensorInfo, ...] = ()  # inputs that have a default in the model
    check_sizes: Callable[[Mapping[str, tuple[int, ...]]], None] | None = None  # raises for shapes it refuses
    state: tuple[State, ...] = ()  # their stores are further inputs and outputs of `lower`
    is_random = False  # whether it takes `RANDOM_KEY` as a further input
    is_keyed_by_content = False  # if all its constants are, it shares their buffers with other such models
    expects_changing_sizes = False  # whether open dimensions are symbolic in the first plan already

    @abstractmethod
    def lower(self, inputs: Mapping[str, Node]) -> Lowered:
        """The outputs, as primitives over `inputs`; or the first stage's, if there are several."""

    @abstractmethod
    def giving(self, names: Sequence[str]) -> Model:
        """The same model, less all that these outputs do not need."""


def declared_state(model: Model, pairs: Mapping[str, str]) -> tuple[State, ...]:
    """`pairs` names, for each input that is to be state, the output that holds its next value."""
    inputs, outputs = ({info.name: info for info in side} for side in (model.inputs, model.outputs))
    if not isinstance(pairs, Mapping):
        raise InputError(f"state must be a dict from inputs' names to outputs' names, not {pairs!r}")
    found = []
    # Such as the batch. An exporter may give it a made-up name in an output, but it does not grow.
    given = {dim for name, info in inputs.items() if name not in pairs for dim in info.shape or () if dim}
    for pair in pairs.items():
        for name, side, known in zip(pair, ("input", "output"), (inputs, outputs), strict=True):
            if not isinstance(name, str) or name not in known:
                raise InputError(f"state names the unknown {side} {name!r}. The model has {list(known)}")
        old, new = inputs[pair[0]], outputs[pair[1]]
        ranks = {len(info.shape) for info in (old, new) if info.shape is not None}
        if old.dtype is None or new.dtype not in (None, old.dtype) or len(ranks) > 1:
            raise InputError(f"output {new.name!r} is {new}, so it cannot feed input {old.name!r}, {old}")
        # A cache's length has one name going in and another coming out.
        dims = enumerate(zip(old.shape or (), new.shape or (), strict=False))
        axes = [n for n, (dim, after) in dims if not (isinstance(dim, int) or dim == after or dim in given)]
        found.append(State(*pair, computed_as(old.dtype), old.shape, axes[0] if len(axes) == 1 else None))
    return tuple(found)


def computed_as(dtype: DType) -> DType:
    """WebGPU has no float64."""
    return FLOAT32 if dtype == FLOAT64 else dtype
