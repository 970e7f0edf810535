"""ONNX Runtime's exception classes. Each is one of tinyinfer's too, so a caller may catch either."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from tinyinfer import errors


class Fail(errors.TinyInferError):
    """A failure that has no class of its own."""


class InvalidArgument(errors.InputError):
    """An input, or the name of an output, does not fit the model."""


class NoSuchFile(errors.ModelError):
    """The model's file is missing."""


class InvalidProtobuf(errors.ModelError):
    """The file is not a model."""


class InvalidGraph(errors.ModelError):
    """What the model says is not valid."""


class NotImplemented(errors.UnsupportedError):
    """The model or the call needs something that tinyinfer lacks."""


class EPFail(errors.DeviceError):
    """The GPU refused some work."""


class NotFound(errors.TinyInferError):
    """Never raised, like the rest below. Programs import them to catch them."""


class DeviceReset(errors.DeviceError): ...


class EngineError(errors.TinyInferError): ...


class ModelLoadCanceled(errors.TinyInferError): ...


class ModelLoaded(errors.TinyInferError): ...


class ModelRequiresCompilation(errors.TinyInferError): ...


class NoModel(errors.TinyInferError): ...


class RuntimeException(errors.TinyInferError): ...


class MisuseError(errors.InputError, RuntimeError):
    """A wrong call for which ONNX Runtime raises a plain `RuntimeError`."""


class _NoAdapter(EPFail, errors.NoAdapterError): ...


class _Limit(Fail, errors.LimitError): ...


class _Storage(Fail, errors.StorageError): ...


class _Precision(Fail, errors.PrecisionError): ...


_TWINS: dict[type[errors.TinyInferError], type[errors.TinyInferError]] = {
    errors.TinyInferError: Fail,
    errors.InputError: InvalidArgument,
    errors.ModelError: InvalidGraph,
    errors.UnsupportedError: NotImplemented,
    errors.DeviceError: EPFail,
    errors.NoAdapterError: _NoAdapter,
    errors.LimitError: _Limit,
    errors.StorageError: _Storage,
    errors.PrecisionError: _Precision,
}


@contextmanager
def translated(model_error: type[errors.ModelError] = InvalidGraph) -> Iterator[None]:
    """Gives tinyinfer's errors the classes that ONNX Runtime raises for the same causes."""
    try:
        yield
    except errors.TinyInferError as error:
        if (twin := _TWINS.get(type(error))) is None:
            raise
        if twin is InvalidGraph:
            twin = NoSuchFile if isinstance(error.__cause__, FileNotFoundError) else model_error
        raise twin(*error.args).with_traceback(error.__traceback__) from error.__cause__


def refuse(what: str) -> NoReturn:
    raise NotImplemented(f"tinyinfer does not support {what}")  # noqa: F901
