"""`tinyinfer profile`."""

from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from tinyinfer.cli import language_options, model_kinds, options, output
from tinyinfer.cli.output import Column, Table, show_count

if TYPE_CHECKING:
    from tinyinfer.gpu import GPUContext
    from tinyinfer.measurement.profiler.session import Profile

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
    model: model_kinds.ModelArgument,
    logdir: Annotated[str, typer.Option("--logdir", metavar="DIR", help="The folder to write the trace in.")],
    files: options.InputsOption = None,
    shapes: options.ShapesOption = None,
    steps: Annotated[int, typer.Option(min=1, metavar="N", help="How many runs to record.")] = 10,
    warmup: Annotated[int, typer.Option(min=0, metavar="N", help="Unrecorded runs before those.")] = 3,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="How many kernels the table shows.")] = 20,
    prompt_tokens: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Make a language model's run a prompt of N, not a token."),
    ] = None,
    depth: model_kinds.DepthOption = None,
    sequences: model_kinds.SequencesOption = None,
    quantize: language_options.QuantizeOption = None,
    adapter: options.AdapterOption = None,
    precision: model_kinds.PrecisionOption = None,
    format: options.FormatOption = "table",
) -> None:
    """Record a trace of a model's runs, and print its slowest kernels.

    A language model's run is one token. Of other models, --warmup 0 also shows the compiling and the
    upload of weights.

    \b
    Examples:
      tinyinfer profile encoder.onnx --shape ids=1x32 --logdir logs/encoder
      tinyinfer profile model.gguf --depth 64 --logdir logs/token
    """
    wanted_shapes = options.parse_shapes(shapes)
    for_language = {"--prompt-tokens": prompt_tokens, "--depth": depth, "--sequences": sequences}
    if prompt_tokens and sequences:
        raise typer.BadParameter("it cannot go with --prompt-tokens", param_hint="--sequences")

    from tinyinfer.cli.summaries import device_name
    from tinyinfer.measurement.profiler.session import totals_of

    for_others = {"--input": files, "--shape": shapes}
    used: str
    if model_kinds.is_language_model(model, {**for_language, "--quantize": quantize}, for_others):
        from tinyinfer.gpu import GPUContext
        from tinyinfer.language.decoder import Decoder
        from tinyinfer.language.files import open_model
        from tinyinfer.measurement.generation import Generation, Workload

        used = model_kinds.language_precision(precision)
        work = Workload(
            prompt_tokens or 0, 0 if prompt_tokens else warmup + steps, depth or 0, sequences or 1
        )
        # A plan counts attention's work for the whole context, so the roofline needs one that just fits.
        opened, context = open_model(model, work.length), GPUContext(adapter)
        decoder = Decoder(opened.checkpoint, context, precision=used, quantize=quantize)
        generation, device = Generation(decoder, opened, work), device_name(decoder)
        queued = generation.steps()
        run = generation.read_prompt if prompt_tokens else lambda: next(queued).tokens()
        recording = _record(context, run, steps, warmup)
    else:
        from tinyinfer.measurement.timing import inputs_to_time

        with options.open_engine("gpu", adapter, model_kinds.engine_precision(precision)) as engine:
            feeds, guessed = inputs_to_time(model, files or (), wanted_shapes)
            options.note_guessed_shapes(guessed)
            engine.load_model(model)
            recording = _record(engine.context, lambda: engine.run(feeds), steps, warmup)
        device, used = device_name(engine), engine.precision
    path = recording.export(logdir)
    output.note(f"Wrote {path}")
    rows = [asdict(total) for total in totals_of(recording)]
    step_us, dispatches = (sum(row[key] for row in rows) / steps for key in ("total_us", "calls"))
    step = f"A step: {dispatches:,.0f} dispatches, {output.show_ms(step_us / 1000)} on the GPU"
    output.print_result(
        format,
        output.versioned(1, trace=str(path), device=device, precision=used, steps=steps, kernels=rows),
        Table(_COLUMNS, rows[:top] if format == "table" else rows),
        f"Device: {device}, {used}",
        step if rows else "No kernel was timed",
    )


def _record(context: "GPUContext | None", run: Callable[[], object], steps: int, warmup: int) -> "Profile":
    from tinyinfer.measurement import profiler

    for _ in range(warmup):
        run()
    with profiler.profile(context) as recording:
        for _ in range(steps):
            run()
            recording.step()
    return recording
