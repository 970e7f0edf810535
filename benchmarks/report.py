"""The results of a comparison, as Markdown."""

import statistics
from collections.abc import Callable, Collection, Iterator, Sequence

from benchmarks.cases import CASES, COMPILED, PRECISIONS, RECURRENT, TUNED, WIDE, Case, Precision
from benchmarks.contenders import CONTENDERS
from benchmarks.results import Entry, Failure, Results, StartUp, Timing

_SETS = {
    "The tuned seven": TUNED,
    "The other fourteen": WIDE,
    "The compiled ten": COMPILED,
    "The LSTM": RECURRENT,
    "All": list(CASES.values()),
}
# What the others are compared with: the first of these that ran. fp32 is the default install's.
_SUBJECTS = {
    "fp32": ("tinyinfer-wgpu", "tinyinfer", "tinyinfer-dawn"),
    "fp16": ("tinyinfer-dawn", "tinyinfer", "tinyinfer-wgpu"),
}


def subject_among(entries: Collection[Entry], precision: Precision) -> Entry | None:
    return next(
        (entry for name in _SUBJECTS[precision] if (entry := Entry(name, precision)) in entries), None
    )


class Report:
    def __init__(self, results: Results) -> None:
        self._results = results
        self._entries = sorted(
            results, key=lambda x: (x.precision != "fp32", [*CONTENDERS].index(x.contender))
        )

    @property
    def all_correct(self) -> bool:
        timed = ((entry, CASES[name]) for entry in self._entries for name in self._results[entry].timings)
        return all(self._correct(*pair) for pair in timed) and not self._failures()

    def to_markdown(self) -> str:
        sections = [
            self._summary(),
            *map(self._speeds, PRECISIONS),
            self._outside_kernels(),
            *map(self._start_ups, PRECISIONS),
            self._errors(),
            self._setup(),
            self._failures(),
        ]
        return "\n\n".join(filter(None, sections))

    def _summary(self) -> str:
        def cell(ours: Entry, theirs: Entry, cases: Sequence[Case]) -> str:
            ratios = [ratio for case in cases if (ratio := self._speed_up(ours, theirs, case))]
            if not ratios:
                return ""
            least = f", least {min(ratios):.2f}x" * (len(ratios) > 1)
            # A mean of the survivors may flatter someone, so it says that it is one.
            count = f" ({len(ratios)} of {len(cases)})" * (len(ratios) < len(cases))
            return f"{statistics.geometric_mean(ratios):.2f}x{least}{count}"

        rows = [
            [_title(ours), _title(theirs), *(cell(ours, theirs, cases) for cases in _SETS.values())]
            for ours, theirs in self._pairs()
        ]
        caption = "How many times faster the first is than the second: geometric mean, and the least."
        return _section(caption, ["First", "Second", *_SETS], rows, labels=2)

    def _pairs(self) -> Iterator[tuple[Entry, Entry]]:
        for entry in self._entries:
            if (subject := subject_among(self._entries, entry.precision)) and subject != entry:
                yield subject, entry
        for entry in self._entries:
            single = entry._replace(precision="fp32")
            if entry != single and entry.contender in _SUBJECTS["fp16"] and single in self._entries:
                yield entry, single

    def _speeds(self, precision: Precision) -> str:
        subject = subject_among(self._entries, precision)

        def cell(entry: Entry, case: Case, timing: Timing) -> str:
            if not self._correct(entry, case):
                return f"{timing.median_ms:.2f} (WRONG)"
            ratio = subject and subject != entry and self._speed_up(subject, entry, case)
            return f"{timing.median_ms:.2f}" + (f" ({ratio:.2f}x)" if ratio else "")

        caption = f"Median milliseconds, NumPy in to NumPy out, {precision}."
        caption += f" In brackets, how many times faster {_title(subject)} is." if subject else ""
        return self._by_case(caption, [x for x in self._entries if x.precision == precision], cell)

    def _outside_kernels(self) -> str:
        def cell(entry: Entry, case: Case, timing: Timing) -> str:
            return f"{timing.median_ms - timing.gpu_ms:.2f} ({timing.gpu_ms:.2f})" if timing.gpu_ms else ""

        def at_batch_one(entry: Entry) -> str:
            timings = [self._correct(entry, case) for case in CASES.values() if case.batch == 1]
            rest = [timing.median_ms - timing.gpu_ms for timing in timings if timing and timing.gpu_ms]
            return f"{statistics.median(rest):.2f}, from {min(rest):.2f} to {max(rest):.2f}" if rest else ""

        entries = [entry for entry in self._entries if entry.contender in _SUBJECTS[entry.precision]]
        caption = "Milliseconds of a call that lie outside the kernels. In brackets, those of the kernels."
        return self._by_case(caption, entries, cell, ["Median at batch 1", *map(at_batch_one, entries)])

    def _start_ups(self, precision: Precision) -> str:
        entries = [x for x in self._entries if x.precision == precision and self._results[x].start_ups]
        rows, seconds = [], {}
        for name, case in CASES.items():
            for entry in entries:
                if isinstance(found := self._results[entry].start_ups.get(name), StartUp):
                    seconds[entry, name] = [
                        *found.load_s,
                        *map(sum, zip(found.open_s, found.load_s, strict=True)),
                    ]
                    rows.append([case.title, _title(entry), *(f"{s:.2f}" for s in seconds[entry, name])])
        subject = subject_among(entries, precision)
        for entry in entries:
            pairs = [
                (seconds[subject, name], seconds[entry, name])
                for name in CASES
                if {(subject, name), (entry, name)} <= seconds.keys()
            ]
            if pairs and entry != subject:
                means = (statistics.geometric_mean(a[n] / b[n] for a, b in pairs) for n in range(4))
                label = f"tinyinfer's time over that of {CONTENDERS[entry.contender].title}"
                rows.append(["Geometric mean", label, *(f"{mean:.2f}x" for mean in means)])
        caption = (
            f"Seconds to load a model and give its first result, {precision}, in a first process with empty "
            "caches and in a second one. The last two columns add imports and opening the GPU."
        )
        return _section(
            caption, ["Case", "Contender", "First", "Second", "First, in all", "Second, in all"], rows, 2
        )

    def _errors(self) -> str:
        def cell(entry: Entry, case: Case, timing: Timing) -> str:
            error = "not finite" if timing.error is None else f"{timing.error:.1e}"
            return (
                error
                if self._correct(entry, case)
                else f"{error} (WRONG: over {case.tolerance(entry.precision):.0e})"
            )

        caption = "Relative L2 distance from ONNX Runtime's CPU provider in float32."
        return self._by_case(caption, self._entries, cell)

    def _setup(self) -> str:
        lines = [f"- {_title(entry)}: {self._results[entry].description}" for entry in self._entries]
        return "\n".join([f"- Host: {self._results.host}", *lines])

    def _failures(self) -> str:
        return "\n".join(
            f"- FAILED: {entry} on {name}: {outcome.reason}"
            for entry, found in self._results.items()
            for name, outcome in [*found.timings.items(), *found.start_ups.items()]
            if isinstance(outcome, Failure)
        )

    def _by_case(
        self,
        caption: str,
        entries: Sequence[Entry],
        cell: Callable[[Entry, Case, Timing], str],
        *more: list[str],
    ) -> str:
        def shown(entry: Entry, case: Case) -> str:
            outcome = self._results[entry].timings.get(case.name)
            return cell(entry, case, outcome) if isinstance(outcome, Timing) else "failed" if outcome else ""

        rows = [[case.title, *(shown(entry, case) for entry in entries)] for case in CASES.values()]
        return _section(caption, ["Case", *map(_title, entries)], [*rows, *more])

    def _correct(self, entry: Entry, case: Case) -> Timing | None:
        timing = self._results[entry].timings.get(case.name)
        if not isinstance(timing, Timing) or timing.error is None:
            return None
        return timing if timing.error <= case.tolerance(entry.precision) else None

    def _speed_up(self, ours: Entry, theirs: Entry, case: Case) -> float | None:
        first, second = self._correct(ours, case), self._correct(theirs, case)
        return second.median_ms / first.median_ms if first and second else None


def _title(entry: Entry) -> str:
    return f"{CONTENDERS[entry.contender].title}, {entry.precision}"


def _section(caption: str, header: list[str], rows: list[list[str]], labels: int = 1) -> str:
    """A table without the rows that have only `labels`; nothing if none is left."""
    rule = ["---"] * labels + ["---:"] * (len(header) - labels)
    rows = [row for row in rows if any(row[labels:])]
    return (
        "\n".join([caption, "", *(f"| {' | '.join(row)} |" for row in [header, rule, *rows])]) if rows else ""
    )
