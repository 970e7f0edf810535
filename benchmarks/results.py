"""What a comparison found, and the JSON file that keeps it."""

import json
import math
import os
import platform
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.cases import Precision


class Entry(NamedTuple):
    """A contender, by its name, at one precision."""

    contender: str
    precision: Precision

    def __str__(self) -> str:
        return f"{self.contender} {self.precision}"


@dataclass(frozen=True)
class Timing:
    median_ms: float
    runs: int
    error: float | None
    """The relative L2 distance from the reference. None if the output is not finite."""
    gpu_ms: float | None = None


@dataclass(frozen=True)
class StartUp:
    """The seconds of a first process, whose caches are empty, and of a second one."""

    open_s: list[float]
    """Imports, opening the GPU, and the result of a model of one operator."""
    load_s: list[float]
    """From then until the case's first result."""


@dataclass(frozen=True)
class Failure:
    reason: str


@dataclass
class Findings:
    """What one entry ran on, and its outcomes by case name."""

    description: str = "did not start"
    timings: dict[str, Timing | Failure] = field(default_factory=dict)
    start_ups: dict[str, StartUp | Failure] = field(default_factory=dict)


class Results(dict[Entry, Findings]):
    def __init__(self) -> None:
        super().__init__()
        system = f"{platform.system()} {platform.machine()}"
        self.host = f"{system}, {os.cpu_count()} cores, Python {platform.python_version()}"

    def __missing__(self, entry: Entry) -> Findings:
        return self.setdefault(entry, Findings())

    @classmethod
    def read(cls, path: Path) -> "Results":
        def outcomes(kind: type, cases: dict[str, dict[str, Any]]) -> dict[str, Any]:
            return {name: (Failure if "reason" in each else kind)(**each) for name, each in cases.items()}

        document, results = json.loads(path.read_text()), cls()
        results.host = document["host"]
        for name, found in document["entries"].items():
            timings, start_ups = outcomes(Timing, found["timings"]), outcomes(StartUp, found["start_ups"])
            results[Entry(*name.split())] = Findings(found["description"], timings, start_ups)
        return results

    def write(self, path: Path) -> None:
        """At once, so that a run that is cut short leaves a whole file."""
        entries = {str(entry): asdict(found) for entry, found in self.items()}
        partial = path.with_name(f"{path.name}.partial")
        partial.write_text(json.dumps({"host": self.host, "entries": entries}, indent=1) + "\n")
        partial.replace(path)


def finite(number: float) -> float | None:
    """JSON has no NaN."""
    return number if math.isfinite(number) else None


def failure_of(error: BaseException) -> Failure:
    return Failure(" ".join(f"{type(error).__name__}: {error}".split())[:300])
