"""`tinyinfer bench`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tinyinfer.cli import language_options, model_kinds, options, output
from tinyinfer.cli.output import Column, Table, show_bytes, show_ms
from tinyinfer.errors import TinyInferError

if TYPE_CHECKING:
    from tinyinfer.engine import InferenceEngine
    from tinyinfer.inputs.samples import Shapes
    from tinyinfer.measurement.baselines import Baseline

_STAGES = {
    "load_ms": "Load",
    "first_run_ms": "First run",
    "median_ms": "Warm median",
    "mean_ms": "Warm mean",
    "std_dev_ms": "Warm deviation",
    "min_ms": "Warm min",
    "p95_ms": "Warm P95",
    "p99_ms": "Warm P99",
    "max_ms": "Warm max",
    "gpu_median_ms": "GPU median",
}
_NOT_IN_CSV = ("histogram", "samples_ms")
_MAX_BAR = 40
_DEFAULT_REGRESSION = 5.0


def bench(
    model: model_kinds.ModelArgument,
    files: options.InputsOption = None,
    shapes: options.ShapesOption = None,
    runs: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Warm runs to time. Default: 100, or 5 of a language model."),
    ] = None,
    warmup: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Untimed runs before those. Default: 5, or 1.")
    ] = None,
    prompt_tokens: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="A language model's prompt. Default: 512.")
    ] = None,
    tokens: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many a language model decodes. Default: 128.")
    ] = None,
    depth: model_kinds.DepthOption = None,
    sequences: model_kinds.SequencesOption = None,
    context_length: language_options.ContextLengthOption = None,
    quantize: language_options.QuantizeOption = None,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="An earlier report in JSON, to compare the median with."),
    ] = None,
    max_regression: Annotated[
        str | None, typer.Option(metavar="5%", help="Exit with status 1 if slower than the baseline by more.")
    ] = None,
    against: Annotated[
        Literal["onnxruntime"] | None, typer.Option(help="Also time this runtime, in turns with tinyinfer.")
    ] = None,
    device: options.DeviceOption = "auto",
    adapter: options.AdapterOption = None,
    precision: model_kinds.PrecisionOption = None,
    keep_fp32: options.KeepOption = None,
    format: options.FormatOption = "table",
) -> None:
    """Time a model's load, first run and warm runs, or a language model's tokens.

    Inputs that no file gives are random, and valid as token ids where the model takes those.

    \b
    Examples:
      tinyinfer bench encoder.onnx --shape ids=1x32 --runs 200
      tinyinfer bench classifier.onnx --against onnxruntime
      tinyinfer bench model.gguf --prompt-tokens 32 --tokens 16 --sequences 2
    """
    wanted_shapes = options.parse_shapes(shapes)
    allowed = _DEFAULT_REGRESSION if max_regression is None else options.parse_regression(max_regression)
    if max_regression is not None and baseline is None:
        raise typer.BadParameter("it needs --baseline", param_hint="--max-regression")
    options.require_one_device(device, adapter)
    for_language = {"--prompt-tokens": prompt_tokens, "--tokens": tokens, "--depth": depth}
    for_language |= {"--sequences": sequences, "--context-length": context_length}
    for_others = {"--input": files, "--shape": shapes, "--against": against, "--keep-fp32": keep_fp32}

    from tinyinfer.measurement.baselines import Baseline, LanguageBaseline, read_baseline

    before: Baseline | LanguageBaseline | None
    if model_kinds.is_language_model(model, {**for_language, "--quantize": quantize}, for_others):
        from tinyinfer.cli import bench_language
        from tinyinfer.measurement.generation import Workload

        work = Workload(prompt_tokens or 512, tokens or 128, depth or 0, sequences or 1)
        before = rates = read_baseline(baseline, LanguageBaseline) if baseline else None
        if rates:
            rates.require_same_work(asdict(work))
        report = bench_language.measure(
            model,
            work,
            runs or 5,
            1 if warmup is None else warmup,
            context_length=context_length,
            quantize=quantize,
            precision=model_kinds.language_precision(precision),
            device=device,
            adapter=adapter,
        )
        changes, show = bench_language.compare(report, rates) if rates else {}, bench_language.print_report
    else:
        before = read_baseline(baseline, Baseline) if baseline else None
        with options.open_engine(
            device, adapter, model_kinds.engine_precision(precision), keep_fp32
        ) as engine:
            counts = runs or 100, 5 if warmup is None else warmup
            report = _measure(engine, model, files or (), wanted_shapes, *counts, against, before)
        changes, show = {"median": report["change_percent"]} if before else {}, _print
    for difference in before.differences(report) if before else ():
        output.note(f"Warning: {difference}")
    show(format, report)
    for name, change in changes.items():
        if change > allowed:
            raise TinyInferError(
                f"the {name} is {change:.1f}% above the baseline's, and {allowed:g}% is allowed"
            )


def _measure(
    engine: "InferenceEngine",
    model: str,
    files: Sequence[str],
    shapes: "Shapes",
    runs: int,
    warmup: int,
    against: str | None,
    before: "Baseline | None",
) -> dict[str, Any]:
    from tinyinfer.check.onnx_runtime import fastest_session
    from tinyinfer.cli.summaries import describe_arrays, device_name, shown_source
    from tinyinfer.measurement.baselines import VERSION
    from tinyinfer.measurement.timing import inputs_to_time, time_model

    feeds, guessed = inputs_to_time(model, files, shapes)
    options.note_guessed_shapes(guessed)
    if before:
        before.require_same_inputs(describe_arrays(feeds))
    rival = fastest_session(model, feeds) if against else None
    with output.progress("Timing", warmup + runs) as advance:
        timings = time_model(engine, model, feeds, runs, warmup, advance, rival.run if rival else None)
    report = output.versioned(
        VERSION,
        model=shown_source(model),
        device=device_name(engine),
        precision=engine.precision,
        inputs=describe_arrays(feeds),
        **timings.as_data(),
    )
    if rival and timings.rival:
        latency, speedup = timings.rival
        report.update(against=rival.name, against_median_ms=latency.median)
        report.update(speedup=speedup.ratio, speedup_low=speedup.low, speedup_high=speedup.high)
        report.update(output_difference=rival.difference(engine.run(feeds)))
    if before:
        change = 100 * (timings.warm.median / before.median_ms - 1)
        report.update(baseline_median_ms=before.median_ms, change_percent=change)
    return report


def _print(format: output.Format, report: dict[str, Any]) -> None:
    if format == "json":
        output.print_json(report)
    elif format == "csv":
        output.print_csv(Table([Column(key, key) for key in report if key not in _NOT_IN_CSV], [report]))
    else:
        rows = [{"stage": title, "time": report[key]} for key, title in _STAGES.items()]
        output.print_table(Table((Column("stage", "Stage"), Column("time", "Time", show_ms)), rows))
        output.print_line()
        output.print_table(_histogram(report["histogram"]))
        output.print_line()
        for title, text in _facts(report).items():
            output.print_line(f"{title + ':':<12}{text}")


def _histogram(bins: list[dict[str, Any]]) -> Table:
    most = max(row["runs"] for row in bins)
    edges = (Column(f"{end}_ms", f"{end.title()} ms", "{:,.3f}".format) for end in ("from", "to"))
    rows = [row | {"bar": "#" * -(-_MAX_BAR * row["runs"] // most)} for row in bins]
    return Table((*edges, Column("runs", "Runs"), Column("bar", "")), rows)


def _facts(report: dict[str, Any]) -> dict[str, str]:
    facts = {
        "Device": f"{report['device']}, {report['precision']}",
        "Inputs": output.show_tensors(report["inputs"]),
        "Runs": str(report["runs"]),
        "Throughput": "{runs_per_second:,.1f} runs/s; {items_per_second:,.1f} items/s".format(**report),
    }
    if report["gpu_peak_bytes"] is not None:
        facts["GPU memory"] = f"{show_bytes(report['gpu_peak_bytes'])} at the peak"
    if "against" in report:
        facts["Against"] = f"{report['against']}: median {show_ms(report['against_median_ms'])}"
        interval = f"{report['speedup_low']:.2f} to {report['speedup_high']:.2f}"
        facts["Speed-up"] = f"{report['speedup']:.2f}x (95% interval {interval})"
        facts["Outputs"] = f"differ by {report['output_difference']:.1e} (relative L2)"
    if "change_percent" in report:
        facts["Baseline"] = (
            f"median {show_ms(report['baseline_median_ms'])}; now {report['change_percent']:+.1f}%"
        )
    return facts
