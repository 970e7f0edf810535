"""`tinyinfer profile`."""

from dataclasses import asdict
from typing import Annotated

import typer

from tinyinfer.cli import options, output
from tinyinfer.cli.output import Column, Table, show_count

_COLUMNS = (
    Column("kernel", "Kernel"),
    Column("module", "Module"),
    Column("nodes", "Nodes", lambda nodes: "".join(nodes[:1]) + f" +{len(nodes) - 1}" * (len(nodes) > 1)),
    Column("calls", "Calls"),
    Column("mean_us", "Mean µs", "{:,.1f}".format),
    Column("percent", "Share", "{:.1f}%".format),
    Column("flops_per_second", "FLOP/s", show_count),
    Column("bytes_per_second", "Bytes/s", show_count),
)


def profile(
    model: options.ModelArgument,
    logdir: Annotated[str, typer.Option("--logdir", metavar="DIR", help="The folder to write the trace in.")],
    files: options.InputsOption = None,
    shapes: options.ShapesOption = None,
    steps: Annotated[int, typer.Option(min=1, metavar="N", help="How many runs to record.")] = 10,
    warmup: Annotated[int, typer.Option(min=0, metavar="N", help="Unrecorded runs before those.")] = 3,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="How many kernels the table shows.")] = 20,
    adapter: options.AdapterOption = None,
    precision: options.PrecisionOption = "fp32",
    format: options.FormatOption = "table",
) -> None:
    """Record a trace of a model's runs, and print its slowest kernels.

    With --warmup 0, the trace also shows the compiling and the upload of weights.

    \b
    Example:
      tinyinfer profile encoder.onnx --shape ids=1x32 --logdir logs/encoder
    """
    wanted_shapes = options.parse_shapes(shapes)

    from tinyinfer.cli.summaries import device_name
    from tinyinfer.measurement import profiler
    from tinyinfer.measurement.profiler.session import totals_of
    from tinyinfer.measurement.timing import inputs_to_time

    with options.open_engine("gpu", adapter, precision) as engine:
        feeds, guessed = inputs_to_time(model, files or (), wanted_shapes)
        options.note_guessed_shapes(guessed)
        engine.load_model(model)
        for _ in range(warmup):
            engine.run(feeds)
        with profiler.profile(engine.context) as recording:
            for _ in range(steps):
                engine.run(feeds)
                recording.step()
    path = recording.export(logdir)
    output.note(f"Wrote {path}")
    rows = [asdict(total) for total in totals_of(recording)]
    step_us, dispatches = (sum(row[key] for row in rows) / steps for key in ("total_us", "calls"))
    device, used = device_name(engine), engine.precision
    step = f"A step: {dispatches:,.0f} dispatches, {output.show_ms(step_us / 1000)} on the GPU"
    output.print_result(
        format,
        output.versioned(1, trace=str(path), device=device, precision=used, steps=steps, kernels=rows),
        Table(_COLUMNS, rows[:top] if format == "table" else rows),
        f"Device: {device}, {used}",
        step if rows else "No kernel was timed",
    )
