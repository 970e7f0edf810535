"""Turns whatever ends or troubles a command into one line on stderr, and an exit status."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import NoReturn

from tinyinfer import debug
from tinyinfer.cli import output
from tinyinfer.errors import TinyInferError, TinyInferWarning

FAILED = 1
INTERRUPTED = 130  # what a shell reports for SIGINT


@contextmanager
def reported_plainly() -> Iterator[None]:
    note_once = cache(output.note)

    def show_warning(message: Warning | str, *where: object, **more: object) -> None:
        # The library words its advice for Python callers.
        note_once("Warning: " + str(message).replace('device="cpu"', "--device cpu"))

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            warnings.filterwarnings("default", category=TinyInferWarning, append=True)
            yield
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        _abandon_stdout()
        sys.exit(FAILED)
    except Exception as error:
        if debug.level():
            raise
        _fail(error)


def _fail(error: Exception) -> NoReturn:
    if isinstance(error, TinyInferError | OSError):
        cause = str(error)
    elif isinstance(error, MemoryError):
        cause = f"out of memory. {error}"
    else:
        cause = f"a fault in tinyinfer: {error!r}. Set TINYINFER_DEBUG=1 to see where"
    output.note(f"Error: {cause}")
    try:
        sys.stdout.flush()
    except OSError:
        _abandon_stdout()
    sys.exit(FAILED)


def _abandon_stdout() -> None:
    """Python flushes stdout once more as it exits, and would complain a second time."""
    with suppress(OSError, ValueError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
