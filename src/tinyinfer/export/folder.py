"""Writes an export's files. It replaces only what an earlier export wrote and nobody has changed since."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from contextlib import ExitStack
from importlib import resources
from pathlib import Path

from tinyinfer.errors import StorageError
from tinyinfer.export.declarations import tensor_declarations
from tinyinfer.export.frozen import FrozenModel
from tinyinfer.export.manifest import FORMAT, VERSION, Json, manifest_of
from tinyinfer.export.pieces import PIECE_NAME, pieces_of
from tinyinfer.storage.files import atomic_write, remove_file

_MANIFEST = "model.json"
_DECLARATIONS = "model.d.ts"
_STATIC = resources.files(__package__) / "static"


def require_replaceable(folder: Path) -> None:
    """Raises unless `folder` is missing, empty, or an export whose files are as they were written."""
    if folder.exists() and not folder.is_dir():
        raise StorageError(f"cannot export to {folder}: it is a file, not a folder")
    if all(path.name.startswith(".") for path in folder.glob("*")):  # such as .git, or what a killed run left
        return
    if (written := _earlier_files(folder)) is None:
        raise StorageError(f"{folder} is not empty, and is not an earlier export; choose a new folder")
    for name, content in _static_files():
        path = folder / name
        if path.exists() and _digest(path.read_bytes()) not in (written.get(name), _digest(content)):
            raise StorageError(f"{path} has changes that a new export would lose; rename or delete it first")


def write_folder(frozen: FrozenModel, name: str, folder: Path) -> Json:
    """Returns the manifest. Nothing in `folder` is replaced until every new file is complete."""
    try:
        require_replaceable(folder)
        earlier = _earlier_files(folder) or {}
        # The stack unwinds in reverse, so the manifest is replaced last, when all that it names is there.
        with ExitStack() as replacing, replacing.enter_context(atomic_write(folder / _MANIFEST)) as stream:
            manifest = _write_files(frozen, name, folder, replacing)
            stream.write(json.dumps(manifest, separators=(",", ":")).encode("ascii"))
        for stale in filter(PIECE_NAME.fullmatch, earlier.keys() - manifest["files"].keys()):
            remove_file(folder / stale)
    except OSError as error:
        raise StorageError(f"cannot write {folder}: {error.strerror or error}") from error
    return manifest


def _write_files(frozen: FrozenModel, name: str, folder: Path, replacing: ExitStack) -> Json:
    manifest: Json = manifest_of(frozen, name) | {"weights": [], "files": {}}

    def write(file: str, content: bytes | bytearray) -> None:
        with replacing.enter_context(atomic_write(folder / file)) as stream:
            stream.write(content)
        manifest["files"][file] = _digest(content)

    for piece in pieces_of(frozen.constants()):
        write(file := piece.name, piece.data)
        manifest["weights"].append({"file": file, "bytes": len(piece.data), "parts": piece.parts})
    for file, content in _static_files():
        write(file, content + tensor_declarations(manifest).encode() if file == _DECLARATIONS else content)
    return manifest


def _static_files() -> Iterator[tuple[str, bytes]]:
    for file in sorted(_STATIC.iterdir(), key=lambda file: file.name):
        yield file.name, file.read_bytes()


def _earlier_files(folder: Path) -> dict[str, str] | None:
    """The digest of each file that the export in `folder` wrote; None if there is no export."""
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    match manifest:
        case {"format": format, "version": int(version)} if format == FORMAT and version > VERSION:
            raise StorageError(f"a newer tinyinfer wrote the export in {folder}; choose a new folder")
        case {"format": format, "files": dict(files)} if format == FORMAT:
            return files
    return None


def _digest(content: bytes | bytearray) -> str:
    return hashlib.sha256(content).hexdigest()
