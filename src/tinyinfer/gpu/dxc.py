"""Finds DXC, the shader compiler that gives Direct3D 12 subgroups and quick compiles. Windows lacks it."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MIN_VERSION = (1, 8, 2502)  # that wgpu supports; before it, DXC did not sign what it compiled


def find_library() -> Path | None:
    """The first `dxcompiler.dll` that is new enough, and built for this processor."""
    if sys.platform != "win32" or os.environ.get("WGPU_DX12_COMPILER", "").lower() == "fxc":
        return None
    libraries = (folder / "dxcompiler.dll" for folder in _folders())
    return next((path for path in libraries if _version_of(path) >= _MIN_VERSION and _load(path)), None)


def _folders() -> Iterator[Path]:
    """That of the `dxc` extra, those on PATH, and those of the Windows SDKs, the newest first."""
    if package := importlib.util.find_spec("onnxruntime_ep_webgpu"):
        yield from map(Path, package.submodule_search_locations or ())
    yield from (folder for folder in map(Path, os.get_exec_path()) if folder.is_absolute())
    if programs := os.environ.get("PROGRAMFILES(X86)"):
        yield from sorted(Path(programs, "Windows Kits/10/bin").glob("10.*/*"), reverse=True)


def _version_of(library: Path) -> tuple[int, ...]:
    """Empty if there is no such file, or it states no version."""
    api = _load("version.dll")
    if not api or not (size := api.GetFileVersionInfoSizeW(str(library), None)):
        return ()
    resource, fixed, length = ctypes.create_string_buffer(size), ctypes.c_void_p(), ctypes.c_uint()
    api.GetFileVersionInfoW(str(library), 0, size, resource)
    if not api.VerQueryValueW(resource, "\\", ctypes.byref(fixed), ctypes.byref(length)):
        return ()
    minor, major, _, build = struct.unpack_from("<4H", ctypes.string_at(fixed, length.value), 8)
    return major, minor, build


def _load(library: str | Path) -> ctypes.CDLL | None:
    if sys.platform == "win32":
        with suppress(OSError):
            return ctypes.WinDLL(str(library))
    return None
