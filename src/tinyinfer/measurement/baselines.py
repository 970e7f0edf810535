"""A baseline is an earlier report of `tinyinfer bench --format json`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from tinyinfer.errors import InputError, StorageError
from tinyinfer.storage.json_files import parse_json

VERSION = 1
_ADVICE = "write one with `tinyinfer bench MODEL --format json`"


class _Input(msgspec.Struct, frozen=True):
    name: str
    dtype: str
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.name} {self.dtype}{list(self.shape)}"


class Baseline(msgspec.Struct):
    version: int
    device: str
    precision: str
    inputs: list[_Input]
    median_ms: Annotated[float, msgspec.Meta(gt=0, lt=1e12)]

    def require_same_inputs(self, inputs: list[dict[str, Any]]) -> None:
        if set(now := msgspec.convert(inputs, list[_Input])) != set(self.inputs):
            before, after = (", ".join(map(str, some)) for some in (self.inputs, now))
            raise InputError(f"the baseline was timed on {before}, and this run would be on {after}")

    def differences(self, report: Mapping[str, Any]) -> list[str]:
        """Those that a user may mean to measure."""
        return [
            f"the baseline's {key} was {before}, and is now {report[key]}"
            for key, before in (("device", self.device), ("precision", self.precision))
            if report[key] != before
        ]


def read_baseline(path: Path) -> Baseline:
    what = f"the baseline {path}"
    try:
        document = parse_json(path.expanduser().read_bytes(), what)
    except OSError as error:
        raise StorageError(f"cannot read {what}: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{error}; {_ADVICE}") from error
    if isinstance(document, dict) and (version := document.get("version", VERSION)) != VERSION:
        raise InputError(f"{what} has version {version!r}, and this tinyinfer reads {VERSION}")
    try:
        return msgspec.convert(document, Baseline)
    except msgspec.ValidationError as error:
        raise InputError(f"{what} is not a benchmark's report: {error}; {_ADVICE}") from error
