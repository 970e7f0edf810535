"""Compare tinyinfer with ONNX Runtime's WebGPU provider and PyTorch on CUDA, checking the outputs.

Prints Markdown, with progress on stderr. Exits 1 if any contender fails or gives a wrong output. Needs the
`benchmarks` and `dawn` extras. All that is asked for is on the GPU at once, so on a small one, ask for a few
cases at a time with one --json file.
"""

import argparse
import os
import sys
import time
from pathlib import Path

from benchmarks.cases import CASES, PRECISIONS, STARTED
from benchmarks.contenders import BASE_VARIABLE, CONTENDERS, OrtWebGpu
from benchmarks.models import DEFAULT_FOLDER, Workload, preparing
from benchmarks.report import Report, subject_among
from benchmarks.results import Entry, Results
from benchmarks.schedule import Assignments, Timeouts, compare
from benchmarks.start_up import start_up

_USUAL = ["tinyinfer-wgpu", "tinyinfer-dawn", "ort-capture", "torch-graph", "torch-compiled"]
_BASES = ["base-wgpu", "base-dawn"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    for option, choices, default in [
        ("--contenders", CONTENDERS, f"{' '.join(_USUAL)}; with none, it only reports the --json file"),
        ("--cases", CASES, "all, but ten for torch-compiled and seven for a base version"),
        ("--precision", PRECISIONS, "both, but fp16 for tinyinfer-dawn and torch-compiled"),
    ]:
        listing = f"any of {', '.join(choices)} (default: {default})"
        parser.add_argument(option, nargs="*", choices=list(choices), metavar="NAME", help=listing)
    started = [case.name for case in STARTED]
    parser.add_argument(
        "--start-up",
        nargs="*",
        choices=list(CASES),
        default=started,
        metavar="NAME",
        help=f"those of the cases whose load is timed in new processes (default: {' '.join(started)})",
    )
    parser.add_argument("--base", type=Path, metavar="DIR", help="another version's src folder, to time too")
    parser.add_argument(
        "--models", type=Path, default=DEFAULT_FOLDER, metavar="DIR", help="where exported models are kept"
    )
    parser.add_argument(
        "--json", type=Path, metavar="FILE", help="add each result to this file as it comes, and report all"
    )
    for option, default, what in [
        ("--load-timeout", 1800, "exporting, compiling and loading everything"),
        ("--timeout", 60, "timing one contender on one case"),
    ]:
        parser.add_argument(
            option, type=float, default=default, metavar="SECONDS", help=f"for {what} (default: {default})"
        )
    arguments = parser.parse_args()
    if arguments.contenders is None:
        arguments.contenders = _USUAL + _BASES * bool(arguments.base)
    if {*_BASES} & {*arguments.contenders} and not (
        arguments.base and (arguments.base / "tinyinfer").is_dir()
    ):
        parser.error("--base must name a folder that holds the package tinyinfer")
    return arguments


def assignments_of(arguments: argparse.Namespace) -> Assignments:
    asked = [CASES[name] for name in dict.fromkeys(arguments.cases or ())]
    return {
        Entry(name, precision): [Workload(case, arguments.models) for case in asked or CONTENDERS[name].cases]
        for name in arguments.contenders
        for precision in arguments.precision or CONTENDERS[name].precisions
    }


def main() -> int:
    arguments, started_at = parse_arguments(), time.monotonic()
    assignments = assignments_of(arguments)
    results = Results.read(arguments.json) if arguments.json and arguments.json.exists() else Results()
    if arguments.base:
        os.environ[BASE_VARIABLE] = str(arguments.base.resolve())

    def say(text: str) -> None:
        print(f"[{time.monotonic() - started_at:4.0f} s] {text}", file=sys.stderr, flush=True)

    def keep(entry: Entry, workload: Workload, outcome: object) -> None:
        say(f"{entry}, {workload.case.name}: {outcome}")
        if arguments.json:
            results.write(arguments.json)

    cases = [*dict.fromkeys(each.case for workloads in assignments.values() for each in workloads)]
    ort = [entry for entry in assignments if issubclass(CONTENDERS[entry.contender], OrtWebGpu)]
    precision = "fp16" if any(entry.precision == "fp16" for entry in ort) else "fp32"
    # The last cases take longest to export.
    with preparing(cases[::-1], arguments.models, precision) as exports:
        timeouts = Timeouts(arguments.load_timeout, arguments.timeout)
        for entry, description, workload, outcome in compare(assignments, exports, timeouts, say):
            results[entry].description, results[entry].timings[workload.case.name] = description, outcome
            keep(entry, workload, outcome)

    subjects = [subject for each in PRECISIONS if (subject := subject_among(assignments, each))]
    for workload in (Workload(CASES[name], arguments.models) for name in arguments.start_up):
        for entry in (entry for entry in [*subjects, *ort] if workload in assignments[entry]):
            outcome = start_up(entry, workload, arguments.timeout)
            results[entry].start_ups[workload.case.name] = outcome
            keep(entry, workload, outcome)

    report = Report(results)
    print(report.to_markdown())
    return 0 if report.all_correct else 1


if __name__ == "__main__":
    sys.exit(main())
