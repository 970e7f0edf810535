"""Tells one build of tinyinfer from another, which the version alone does not do in a checkout."""

import hashlib
from functools import cache
from pathlib import Path

from tinyinfer import __version__

_PACKAGE = Path(__file__).parents[1]


@cache
def source_fingerprint(*patterns: str) -> str:
    """Of the package's files that match any of these globs."""
    files = sorted(file for pattern in patterns for file in _PACKAGE.glob(pattern))
    return f"{__version__} {hashlib.sha256(b''.join(file.read_bytes() for file in files)).hexdigest()}"
