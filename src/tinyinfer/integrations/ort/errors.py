"""ONNX Runtime's exception classes. Each is one of tinyinfer's too, so a caller may catch either."""

from __future__ import annotations

from types import TracebackType
from typing import NoReturn

from tinyinfer import errors
from tinyinfer.runtime.specialization import UnfitShapesError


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
    """Never raised, like the next seven. Programs import them to catch them."""


class DeviceReset(errors.DeviceError): ...


class EngineError(errors.TinyInferError): ...


class ModelLoadCanceled(errors.TinyInferError): ...


class ModelLoaded(errors.TinyInferError): ...


class ModelRequiresCompilation(errors.TinyInferError): ...


class NoModel(errors.TinyInferError): ...


class RuntimeException(errors.TinyInferError): ...


class MisuseError(errors.InputError, RuntimeError):
    """A wrong call for which ONNX Runtime raises a plain `RuntimeError`."""


class UnfitShapesFail(Fail, InvalidArgument): ...


class NoAdapterFail(EPFail, errors.NoAdapterError): ...


class LimitFail(Fail, errors.LimitError): ...


class StorageFail(Fail, errors.StorageError): ...


class PrecisionFail(Fail, errors.PrecisionError): ...


_TWINS: dict[type[errors.TinyInferError], type[errors.TinyInferError]] = {
    errors.TinyInferError: Fail,
    errors.InputError: InvalidArgument,
    UnfitShapesError: UnfitShapesFail,
    errors.ModelError: InvalidGraph,
    errors.UnsupportedError: NotImplemented,
    errors.DeviceError: EPFail,
    errors.NoAdapterError: NoAdapterFail,
    errors.LimitError: LimitFail,
    errors.StorageError: StorageFail,
    errors.PrecisionError: PrecisionFail,
}


class translated:
    """A `with` block in which our errors get the classes that ONNX Runtime has for the same causes."""

    def __init__(self, model_error: type[errors.ModelError] = InvalidGraph) -> None:
        self._model_error = model_error

    def __enter__(self) -> None: ...

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if not isinstance(error, errors.TinyInferError) or type(error).__module__ == __name__:
            return
        twin = next(_TWINS[base] for base in type(error).__mro__ if base in _TWINS)
        if twin is InvalidGraph:
            twin = self._model_error
        raise twin(*error.args).with_traceback(traceback) from error.__cause__


def refuse(what: str) -> NoReturn:
    raise NotImplemented(f"tinyinfer does not support {what}")  # noqa: F901
