"""A baseline is an earlier report of `tinyinfer bench --format json`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeAlias, TypeVar

import msgspec

from tinyinfer.errors import InputError, StorageError
from tinyinfer.storage.json_files import parse_json

VERSION = 1
_ADVICE = "write one with `tinyinfer bench MODEL --format json`"
_Figure: TypeAlias = Annotated[float, msgspec.Meta(gt=0, lt=1e12)]


class _Input(msgspec.Struct, frozen=True):
    name: str
    dtype: str
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.name} {self.dtype}{list(self.shape)}"


class _Report(msgspec.Struct):
    settings: ClassVar[tuple[str, ...]] = ("device", "precision")

    version: int
    device: str
    precision: str

    def differences(self, report: Mapping[str, Any]) -> list[str]:
        """Those that a user may mean to measure."""
        return [
            f"the baseline's {key} was {getattr(self, key)}, and is now {report[key]}"
            for key in self.settings
            if report[key] != getattr(self, key)
        ]


class Baseline(_Report):
    inputs: list[_Input]
    median_ms: _Figure

    def require_same_inputs(self, inputs: list[dict[str, Any]]) -> None:
        if set(now := msgspec.convert(inputs, list[_Input])) != set(self.inputs):
            before, after = (", ".join(map(str, some)) for some in (self.inputs, now))
            raise InputError(f"the baseline was timed on {before}, and this run would be on {after}")


class LanguageBaseline(_Report):
    settings: ClassVar[tuple[str, ...]] = (*_Report.settings, "quantize", "context_length")

    quantize: str | None
    context_length: int
    prompt_tokens: int
    tokens: int
    depth: int
    sequences: int
    prompt_tokens_per_second: _Figure
    decoding_tokens_per_second: _Figure

    def require_same_work(self, work: Mapping[str, int]) -> None:
        for key, now in work.items():
            if (before := getattr(self, key)) != now:
                option = f"--{key.replace('_', '-')}"
                raise InputError(f"the baseline was timed with {option} {before}, and this run has {now}")


R = TypeVar("R", Baseline, LanguageBaseline)


def read_baseline(path: Path, kind: type[R]) -> R:
    what = f"the baseline {path}"
    try:
        document = parse_json(path.expanduser().read_bytes(), what)
    except OSError as error:
        raise StorageError(f"cannot read {what}: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{error}; {_ADVICE}") from error
    if isinstance(document, dict) and (version := document.get("version", VERSION)) != VERSION:
        raise InputError(f"{what} has version {version!r}, and this tinyinfer reads {VERSION}")
    other_key, whose = ("tokens", "a") if kind is Baseline else ("median_ms", "no")
    if isinstance(document, dict) and other_key in document:
        raise InputError(f"{what} is of {whose} language model, unlike this run")
    try:
        return msgspec.convert(document, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{what} is not a benchmark's report: {error}; {_ADVICE}") from error
