"""The cache folder, and writes that nobody can see half done."""

import errno
import os
import secrets
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs

from tinyinfer.errors import StorageError

_PARTIAL = ".tinyinfer-{}.partial"
_TOKEN_DIGITS = 16
# What Windows says of a file that another program has open: access denied, or a sharing or lock violation.
_IN_USE = (5, 32, 33)
_RETRY_SECONDS = (0.01, 0.05, 0.2, 0.75)


def cache_dir() -> Path:
    """The folder for tinyinfer's caches. It may not exist yet."""
    return chosen_cache_dir() or platformdirs.user_cache_path("tinyinfer", appauthor=False)


def chosen_cache_dir() -> Path | None:
    """The folder that `TINYINFER_CACHE_DIR` names, if it is set."""
    chosen = os.environ.get("TINYINFER_CACHE_DIR")
    return Path(chosen).expanduser().absolute() if chosen else None


@contextmanager
def atomic_write(path: str | os.PathLike[str], durable: bool = True) -> Iterator[BinaryIO]:
    """Give a binary file that replaces `path` when the block ends, or vanishes if the block raises.

    As with `open`, a link is followed, a file keeps its permissions, and a read-only one is refused.
    Missing folders are made. An `OSError`, in the block or around it, becomes a `StorageError`.
    A file that need not be `durable` does not wait for the disk, so a power cut may damage it.
    """
    with _failing_to("write", path):
        try:
            old = Path(path).stat()
        except FileNotFoundError:
            old = None
        if old and not stat.S_ISREG(old.st_mode):  # a pipe or a device, which must stay one
            with Path(path).open("wb") as stream:
                yield stream
            return
        if old and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, "it is read-only")
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        # Beside the target, because a rename is atomic only within one file system.
        partial = target.with_name(_PARTIAL.format(secrets.token_hex(_TOKEN_DIGITS // 2)))
        mode = 0o600 if old else 0o666  # whoever opens it now could still read it after a chmod
        try:
            with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                if old:
                    _copy_access(target, old, partial)
                yield file
                if durable and not file.closed:  # it is closed where many files replace others together
                    file.flush()
                    os.fsync(file.fileno())
            _when_free(lambda: partial.replace(target))  # once it is closed: Windows renames no open file
        finally:
            with suppress(OSError):
                partial.unlink()


def move_file(path: Path, target: Path) -> None:
    with _failing_to("move", path):
        _when_free(lambda: path.replace(target))


def remove_file(path: Path) -> None:
    with _failing_to("remove", path):
        _when_free(lambda: path.unlink(missing_ok=True))


def remove_partials(folder: Path) -> None:
    """Remove what `atomic_write` left in `folder` when its process was killed, and nothing else."""
    for path in folder.glob(_PARTIAL.format("[0-9a-f]" * _TOKEN_DIGITS)):
        with suppress(OSError):
            path.unlink()


def _copy_access(source: Path, status: os.stat_result, target: Path) -> None:
    """Let those use `target` who may use `source`, and no others."""
    if sys.platform == "win32":  # where a file inherits its folder's access list
        return
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):  # only a member may give a file to a group, and only root to a user
            os.chown(target, owner, group)
    with suppress(OSError):  # some file systems, such as FAT, have no modes
        shutil.copystat(source, target)  # access lists too
        os.utime(target)
        if target.stat().st_gid != status.st_gid:
            target.chmod(stat.S_IMODE(status.st_mode) & ~stat.S_IRWXG)


def _when_free(change: Callable[[], object]) -> None:
    """On Windows, virus scanners and indexers hold a new file for a moment."""
    for seconds in _RETRY_SECONDS:
        try:
            change()
            return
        except OSError as error:
            if not _is_in_use(error):
                raise
        time.sleep(seconds)
    change()


def _is_in_use(error: OSError) -> bool:
    return getattr(error, "winerror", None) in _IN_USE


@contextmanager
def _failing_to(verb: str, path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        if _is_in_use(error):
            cause = "another program has it open, or it is protected. Close it, and try again"
        raise StorageError(f"cannot {verb} {os.fspath(path)}: {cause}") from error
