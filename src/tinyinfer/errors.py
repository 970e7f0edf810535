"""Every error and warning that tinyinfer raises."""

from collections.abc import Sequence


class TinyInferError(Exception):
    """The base of all tinyinfer errors."""


class ModelError(TinyInferError):
    """A model cannot be read, or what it says is not valid."""


class UnsupportedError(ModelError):
    """A valid model needs something that tinyinfer does not implement."""


class InputError(TinyInferError, ValueError):
    """An argument or a model input is not what was expected."""


class PrecisionError(TinyInferError):
    """Half precision could not hold a value in a run that gave Tensors. The next run uses float32 there."""


class ShaderError(TinyInferError):
    """A user's WGSL is not valid, or cannot be used. `line` counts from 1, and may be None."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class StorageError(TinyInferError):
    """A file could not be downloaded, read or written."""


class TraceError(TinyInferError):
    """A file is not a trace, or is past a stated limit."""


class DeviceError(TinyInferError):
    """The GPU refused some work, or a GPU object was used after its end."""


class NoAdapterError(DeviceError):
    """This machine has no WebGPU adapter."""


class LimitError(DeviceError):
    """A tensor is larger than the device, or a stated limit, allows."""


class TinyInferWarning(UserWarning):
    """Work goes on, but more slowly or less exactly than the caller may expect."""


def blamed(nodes: Sequence[str], message: str) -> str:
    """`message`, about the last of some nodes of a model that were fused."""
    return f"node {nodes[-1]!r}: {message}" if nodes and nodes[-1] else message


def too_many_turns(node: str, kind: str, limit: int) -> LimitError:
    advice = "raise the engine's max_loop_trips to allow it"
    return LimitError(f"node {node!r} ({kind}) takes more than {limit:,} turns; {advice}")
