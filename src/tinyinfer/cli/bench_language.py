"""What `tinyinfer bench` measures of a language model, and how it is shown."""

from __future__ import annotations

import time
from dataclasses import asdict
from typing import Any

from tinyinfer.cli import output
from tinyinfer.cli.output import Column, Table, show_bytes, show_ms
from tinyinfer.cli.summaries import device_name, shown_source
from tinyinfer.gpu import GPUContext
from tinyinfer.language.decoder import Decoder
from tinyinfer.language.files import open_model
from tinyinfer.measurement.baselines import VERSION, LanguageBaseline
from tinyinfer.measurement.generation import Generation, Workload, time_generation

_PHASES = ("prompt", "decoding")
_COLUMNS = (
    Column("phase", "Phase"),
    Column("tokens", "Tokens", "{:,}".format),
    Column("median", "Median tokens/s", "{:,.1f}".format),
    Column("min", "Slowest run", "{:,.1f}".format),
    Column("max", "Fastest run", "{:,.1f}".format),
)


def measure(
    model: str,
    work: Workload,
    runs: int,
    warmup: int,
    *,
    context_length: int | None,
    quantize: str | None,
    precision: str,
    device: str,
    adapter: str | None,
) -> dict[str, Any]:
    files = open_model(model, context_length)
    if context_length is None and files.checkpoint.config.context_length < work.length:
        files = open_model(model, work.length)
    start = time.perf_counter()
    context = None if adapter is None else GPUContext(adapter)
    decoder = Decoder(files.checkpoint, context, precision=precision, quantize=quantize, device=device)
    load_ms = 1e3 * (time.perf_counter() - start)
    with output.progress("Timing", warmup + runs) as advance:
        timings = time_generation(Generation(decoder, files, work), runs, warmup, advance)
    return output.versioned(
        VERSION,
        model=shown_source(model),
        device=device_name(decoder),
        precision=precision,
        quantize=quantize,
        context_length=decoder.context_length,
        **asdict(work),
        load_ms=load_ms,
        **timings,
        gpu_peak_bytes=decoder.context.stats.peak_bytes if decoder.context else None,
    )


def compare(report: dict[str, Any], before: LanguageBaseline) -> dict[str, float]:
    """Adds the baseline's figures to the report. Gives how much longer each phase takes, in percent."""
    changes = {}
    for phase in _PHASES:
        rate = getattr(before, key := f"{phase}_tokens_per_second")
        changes[f"{phase} time"] = change = 100 * (rate / report[key] - 1)
        report |= {f"baseline_{key}": rate, f"{phase}_change_percent": change}
    return changes


def print_report(format: output.Format, report: dict[str, Any]) -> None:
    if format != "table":
        output.print_result(format, report, Table([Column(key, key) for key in report], [report]))
        return
    counts = report["prompt_tokens"], report["tokens"] * report["sequences"]
    rows = [
        {"phase": phase.title(), "tokens": count, "median": report[f"{phase}_tokens_per_second"]}
        | {end: report[f"{phase}_tokens_per_second_{end}"] for end in ("min", "max")}
        for phase, count in zip(_PHASES, counts, strict=True)
    ]
    facts = (f"{title + ':':<12}{text}" for title, text in _facts(report).items())
    output.print_result(format, report, Table(_COLUMNS, rows), *facts)


def _facts(report: dict[str, Any]) -> dict[str, str]:
    statistics = {"median": "median", "p95": "P95", "p99": "P99"}
    facts = {
        "Device": ", ".join(filter(None, (report[key] for key in ("device", "precision", "quantize")))),
        "Sequences": "{sequences}, from depth {depth:,} in a context of {context_length:,}".format(**report),
        "Runs": str(report["runs"]),
        "A step": ", ".join(
            f"{name} {show_ms(report[f'step_{key}_ms'])}" for key, name in statistics.items()
        ),
        "Load": show_ms(report["load_ms"]),
    }
    if report["gpu_peak_bytes"] is not None:
        facts["GPU memory"] = f"{show_bytes(report['gpu_peak_bytes'])} at the peak"
    if "prompt_change_percent" in report:
        changes = (f"{phase} time {report[f'{phase}_change_percent']:+.1f}%" for phase in _PHASES)
        facts["Baseline"] = "; ".join(changes)
    return facts
