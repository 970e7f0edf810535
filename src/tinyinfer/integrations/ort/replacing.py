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


class Settings(NamedTuple):
    precision: Precision = "fp32"
    device: DeviceChoice = "auto"

    @property
    def entry(self) -> str:
        """They travel as an entry of the path that names no folder: a fork server's workers get their
        parent's path, but not its environment."""
        return str(_FOLDER / "-".join(self))


_CHOICES = itertools.product(get_args(Precision), get_args(DeviceChoice))
_SETTINGS_BY_ENTRY = {each.entry: each for each in itertools.starmap(Settings, _CHOICES)}
_OUR_ENTRIES = {str(_FOLDER), *_SETTINGS_BY_ENTRY}

settings = Settings()  # of the stand-in's sessions
_real_modules: dict[str, ModuleType] = {}  # ONNX Runtime's, while they are out of `sys.modules`


def replace_onnxruntime(precision: Precision = "fp32", device: DeviceChoice = "auto") -> None:
    """From now on, `import onnxruntime` gives tinyinfer's stand-in, in child processes too.

    Call it before you import a package that uses ONNX Runtime. Sessions get this `precision` and
    `device`, which are those of `InferenceEngine`. A later call changes them for later sessions.
    """
    global settings
    if precision not in get_args(Precision):
        raise InputError(f"precision must be 'fp32' or 'fp16', not {precision!r}")
    if device not in get_args(DeviceChoice):
        raise InputError(f"device must be 'auto', 'gpu' or 'cpu', not {device!r}")
    settings = Settings(precision, device)
    sys.path[:] = [str(_FOLDER), settings.entry, *_other_entries()]
    os.environ["PYTHONPATH"] = python_path(settings)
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
    others = [entry for entry in given.split(os.pathsep) if entry not in _OUR_ENTRIES] if given else []
    return os.pathsep.join([str(_FOLDER), chosen.entry, *others])


def adopt(package_path: list[str]) -> None:
    """The stand-in calls this with its `__path__`, as it is imported."""
    global settings
    settings = next(filter(None, map(_SETTINGS_BY_ENTRY.get, sys.path)), settings)
    # The tools that come with ONNX Runtime, such as `quantization`, are Python, and run on the stand-in.
    if real := PathFinder.find_spec("onnxruntime", _other_entries()):
        package_path.extend(real.submodule_search_locations or ())


def real_onnxruntime() -> ModuleType:
    """ONNX Runtime itself, whether or not it was replaced.

    Raises:
        ImportError: It is not installed.
    """
    present = sys.modules.get("onnxruntime")
    if not (_is_stand_in(present) if present else str(_FOLDER) in sys.path):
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
    return Path(getattr(module, "__file__", None) or "").is_relative_to(_FOLDER)


def _other_entries() -> list[str]:
    return [entry for entry in sys.path if entry not in _OUR_ENTRIES]


def _take_modules() -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] == "onnxruntime"]
    return {name: sys.modules.pop(name) for name in names}
