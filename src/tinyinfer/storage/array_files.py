"""Reads and writes files of arrays. Nothing here ever unpickles."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import numpy.typing as npt
from numpy.lib import format as npy

from tinyinfer.errors import InputError
from tinyinfer.storage.files import atomic_write
from tinyinfer.storage.locations import read_file

Array: TypeAlias = npt.NDArray[Any]

_ZIP_START = b"PK"


def read_arrays(path: Path) -> Array | dict[str, Array]:
    """The array of a .npy file, or those of a .npz file by name. Content decides which, not the suffix."""
    return parse_arrays(read_file(str(path)), str(path))  # whole, since a pipe cannot seek


def starts_like_arrays(data: bytes) -> bool:
    return data.startswith((npy.MAGIC_PREFIX, _ZIP_START + b"\x03\x04"))


def parse_arrays(data: bytes, path: str) -> Array | dict[str, Array]:
    if not data:
        raise InputError(f"{path} is empty")
    if not data.startswith((npy.MAGIC_PREFIX, _ZIP_START)):
        raise InputError(f"{path} is not a .npy or .npz file: write one with numpy.save or numpy.savez")
    try:
        return _read_npz(data, path) if data.startswith(_ZIP_START) else _read_npy(io.BytesIO(data), path)
    except InputError:
        raise
    except Exception as error:  # NumPy parses a header as Python, and each decompressor has its own error
        raise InputError(f"{path} is cut short or damaged: {error}") from error


def write_npz(path: Path, arrays: Mapping[str, Array]) -> None:
    # Not `numpy.savez`, which takes arrays called "file" or "allow_pickle" for its own arguments.
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)


def _read_npz(data: bytes, path: str) -> dict[str, Array]:
    arrays = {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for name in archive.namelist():
            # Finder's "Compress" adds a shadow of each file, under __MACOSX.
            if name.endswith(".npy") and not name.startswith("__MACOSX/"):
                with archive.open(name) as member:
                    arrays[name.removesuffix(".npy")] = _read_npy(member, path)
    if not arrays:
        raise InputError(f"{path} is a zip archive with no arrays in it: write one with numpy.savez")
    return arrays


def _read_npy(file: IO[bytes], path: str) -> Array:
    try:
        array: Array = npy.read_array(file, allow_pickle=False)
    except ValueError as error:
        if "allow_pickle" in str(error):
            raise InputError(
                f"{path} holds pickled Python objects, which are not safe to read: save arrays of numbers"
            ) from error
        raise
    if file.read(1):  # as after several calls of `numpy.save` on one open file
        raise InputError(f"{path} goes on after its first array: use numpy.savez for several arrays")
    return np.asarray(array, array.dtype.newbyteorder("="))
