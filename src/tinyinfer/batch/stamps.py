"""Tells whether a result is still that of its file.

A stamp is the file's version, then a digest of the bytes that were run. The version is a store's own tag, or
what a disk records of every change, and saves reading the file again. Where it differs or there is none, the
digest decides.
"""

from __future__ import annotations

import hashlib
import os
import sys
from pathlib import Path

from tinyinfer.batch.job import InputFile
from tinyinfer.errors import StorageError
from tinyinfer.storage import is_url, read_file

_DIGEST = " sha256:"
_DIGEST_DIGITS = 32


def version_on_disk(status: os.stat_result) -> str:
    """Size and mtime are not enough: archives and copies set the time. No program can set the ctime."""
    if sys.platform == "win32":  # where Python's ctime is the time of creation
        return ""
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}-{status.st_ino}"


def stamp_of(file: InputFile, data: bytes) -> str:
    return file.version + _DIGEST + hashlib.sha256(data).hexdigest()[:_DIGEST_DIGITS]


def is_surely_current(file: InputFile, stamp: str) -> bool:
    """Without a look at the file."""
    return bool(file.version) and stamp.partition(_DIGEST)[0] == file.version


def renewed(file: InputFile, stamp: str, written_ns: int) -> str | None:
    """The file's present stamp if a result written at that time with `stamp` still holds, and else None."""
    _, has_digest, digest = stamp.partition(_DIGEST)
    try:
        if not is_url(file.location) and not Path(file.location).is_file():  # a pipe can be read only once
            return None
        if not has_digest and not _is_untouched(file, stamp, written_ns):
            return None
        present = stamp_of(file, read_file(file.location))
    except (OSError, StorageError):  # running it will say why
        return None
    return present if present.endswith(digest) else None


def _is_untouched(file: InputFile, stamp: str, since_ns: int) -> bool:
    """For the stamps with no digest that older folders hold: size and mtime, or a lone file's two times."""
    if is_url(file.location):
        return False
    now = Path(file.location).stat()
    same = (f"{now.st_size}-{now.st_mtime_ns}", f"{now.st_mtime_ns}-{now.st_ctime_ns}")
    return stamp in same and now.st_ctime_ns <= since_ns
