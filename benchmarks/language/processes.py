"""Runs a contestant in a process of its own, which prints a line of JSON for each figure."""

import json
import os
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from typing import Any


class ContestantError(Exception):
    pass


def records(command: Sequence[object], timeout_s: float, **variables: str) -> Iterator[dict[str, Any]]:
    """Each as soon as it is printed."""
    words, environment = list(map(str, command)), os.environ | variables
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(words, stdout=subprocess.PIPE, stderr=log, text=True, env=environment) as process,
    ):
        assert process.stdout
        (timer := threading.Timer(timeout_s, process.kill)).start()
        try:
            yield from (json.loads(line) for line in process.stdout if line.startswith("{"))
            status, is_late = process.wait(), timer.finished.is_set()
        finally:
            timer.cancel()
            process.kill()
        if status:
            log.seek(0)
            ending = f"no end in {timeout_s:g} s" if is_late else f"exit status {status}"
            raise ContestantError(f"{ending}\n{''.join(log.readlines()[-12:])}")
