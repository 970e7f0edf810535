"""llama.cpp's figures, from its own benchmarks with flash attention. They leave sampling out.

It compiles shaders on first use, and its first prompts are up to three times too slow. So a prompt is tested
three times over and the last test counts, and no test's first run counts.
"""

import statistics
from collections.abc import Collection, Iterator
from pathlib import Path

from benchmarks.language.processes import records
from benchmarks.language.shapes import Workload

_PROMPT_TESTS = 3
_MIN_CONTEXT = 256  # that llama.cpp gives a sequence


def measure(
    programs: Path, model: Path, cases: Collection[str], work: Workload, timeout_s: float
) -> Iterator[tuple[str, float]]:
    """Each case with its tokens per second."""
    common, runs = ["-m", model, "-ngl", 99], work.runs + 1
    if {"prompt", "decode", "depth"} & set(cases):
        prompts = ",".join([str(work.prompt)] * _PROMPT_TESTS) if "prompt" in cases else 0
        tokens = work.tokens if "decode" in cases or "depth" in cases else 0
        depths = [0] * ("prompt" in cases or "decode" in cases) + [work.depth] * ("depth" in cases)
        tests = ["-p", prompts, "-n", tokens, "-d", ",".join(map(str, depths)), "-r", runs]
        command = [programs / "llama-bench", *common, "-fa", 1, "-o", "jsonl", *tests]
        rates = {
            (test["n_prompt"], test["n_depth"]): statistics.median(test["samples_ts"][1:])
            for test in records(command, timeout_s)
        }
        keys = {"decode": (0, 0), "depth": (0, work.depth), "prompt": (work.prompt, 0)}
        yield from ((case, rates[key]) for case, key in keys.items() if case in cases)
    if "batch" in cases:
        context = work.sequences * max(work.tokens + 1, _MIN_CONTEXT)
        tests = [
            "-c",
            context,
            "-npp",
            1,
            "-ntg",
            work.tokens,
            "-npl",
            ",".join([str(work.sequences)] * runs),
        ]
        command = [programs / "llama-batched-bench", *common, "-fa", "on", "--output-format", "jsonl", *tests]
        yield "batch", statistics.median([test["speed_tg"] for test in records(command, timeout_s)][1:])
