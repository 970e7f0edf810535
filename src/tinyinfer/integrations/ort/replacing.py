"""Makes `import onnxruntime` give the stand-in, here and in the processes that this one starts.

The folder `stand-in` holds a package of that name, with its metadata, and goes first on Python's path.
So Python's own rules find it, for imports, `find_spec` and `importlib.metadata` alike.
"""

from __future__ import annotations

import importlib
import itertools
import os
import sys
import warnings
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Literal, NamedTuple, TypeAlias, get_args

from tinyinfer.errors import InputError, TinyInferWarning

Precision: TypeAlias = Literal["fp32", "fp16"]
DeviceChoice: TypeAlias = Literal["auto", "gpu", "cpu"]

_FOLDER = Path(__file__).with_name("stand-in")
_FOLDER_TAIL = str(Path(*_FOLDER.parts[-4:]))


class Settings(NamedTuple):
    precision: Precision = "fp32"
    device: DeviceChoice = "auto"

    @property
    def entry(self) -> str:
        """They travel as an entry of the path that names no folder: a fork server's workers get their
        parent's path, but not its environment."""
        return str(_FOLDER / "-".join(self))


_CHOICES = itertools.product(get_args(Precision), get_args(DeviceChoice))
_SETTINGS_BY_NAME = {"-".join(choice): Settings(*choice) for choice in _CHOICES}

_chosen = Settings()  # for a program that has since put its old path back
_real_modules: dict[str, ModuleType] = {}  # ONNX Runtime's, while they are out of `sys.modules`


def replace_onnxruntime(precision: Precision = "fp32", device: DeviceChoice = "auto") -> None:
    """From now on, `import onnxruntime` gives tinyinfer's stand-in, in child processes too.

    Call it before you import a package that uses ONNX Runtime. Sessions get this `precision` and
    `device`, which are those of `InferenceEngine`. A later call changes them for later sessions.
    """
    global _chosen
    if precision not in get_args(Precision):
        raise InputError(f"precision must be 'fp32' or 'fp16', not {precision!r}")
    if device not in get_args(DeviceChoice):
        raise InputError(f"device must be 'auto', 'gpu' or 'cpu', not {device!r}")
    _chosen = Settings(precision, device)
    sys.path[:] = [str(_FOLDER), _chosen.entry, *_other_entries()]
    os.environ["PYTHONPATH"] = python_path(_chosen)
    if (present := sys.modules.get("onnxruntime")) is None or not _is_stand_in(present):
        taken = _take_modules()
        if present:
            _real_modules.update(taken)
            message = "onnxruntime was imported before replace_onnxruntime, and whatever imported it keeps it"
            warnings.warn(message, TinyInferWarning, stacklevel=2)
    importlib.import_module("onnxruntime")  # now, so that no later change to the path undoes this


def python_path(chosen: Settings) -> str:
    """The `PYTHONPATH` under which a new process gets the stand-in."""
    given = os.environ.get("PYTHONPATH")
    others = [entry for entry in given.split(os.pathsep) if not _is_ours(entry)] if given else []
    return os.pathsep.join([str(_FOLDER), chosen.entry, *others])


def settings() -> Settings:
    """Those of the stand-in's sessions."""
    global _chosen
    names = (Path(entry).name for entry in sys.path if _is_ours(entry))
    _chosen = next(filter(None, map(_SETTINGS_BY_NAME.get, names)), _chosen)
    return _chosen


def real_folders() -> list[str]:
    """Where the package of ONNX Runtime itself is, if it is installed."""
    spec = PathFinder.find_spec("onnxruntime", _other_entries())
    return list(spec.submodule_search_locations or ()) if spec else []


def real_onnxruntime() -> ModuleType:
    """ONNX Runtime itself, whether or not it was replaced.

    Raises:
        ImportError: It is not installed.
    """
    present = sys.modules.get("onnxruntime")
    # A program may also have put `tinyinfer` itself there.
    is_replaced = (
        present.__name__ == "tinyinfer" or _is_stand_in(present) if present else any(map(_is_ours, sys.path))
    )
    if not is_replaced:
        return importlib.import_module("onnxruntime")
    if "onnxruntime" not in _real_modules:
        ours, path = _take_modules(), sys.path
        try:
            sys.path = _other_entries()
            importlib.import_module("onnxruntime")
        finally:
            sys.path = path
            _real_modules.update(_take_modules())
            sys.modules.update(ours)
    return _real_modules["onnxruntime"]


def _is_stand_in(module: ModuleType) -> bool:
    return _is_ours(getattr(module, "__file__", None))


def _is_ours(path: object) -> bool:
    """Also if it is another environment's tinyinfer that put it on the path."""
    return _FOLDER_TAIL in str(path)


def _other_entries() -> list[str]:
    return [entry for entry in sys.path if not _is_ours(entry)]


def _take_modules() -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] == "onnxruntime"]
    return {name: sys.modules.pop(name) for name in names}
