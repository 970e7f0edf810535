"""`tinyinfer inspect`."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from tinyinfer.cli import language_options, model_kinds, options, output
from tinyinfer.cli.output import Column, Table, show_bytes, show_count, show_shape


def _show_nodes(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) < 3 else f"{names[0]} and {len(names) - 1} more"


_DISPATCH_COLUMNS = (
    Column("index", "#"),
    Column("kernel", "Kernel"),
    Column("variant", "Variant"),
    Column("shader", "Shader"),
    Column("workgroups", "Workgroups", "{:,}".format),
    Column("runs", "Runs", "{:,}".format),
    Column("flops", "FLOPs", show_count),
    Column("bytes", "Bytes", show_bytes),
    Column("nodes", "Nodes", _show_nodes),
)
_FORMAT_COLUMNS = (
    Column("format", "Format"),
    Column("tensors", "Tensors"),
    Column("parameters", "Parameters", show_count),
    Column("bytes", "Bytes", show_bytes),
)


def inspect(
    model: model_kinds.ModelArgument,
    files: options.InputsOption = None,
    shapes: options.ShapesOption = None,
    wgsl: Annotated[bool, typer.Option("--wgsl", help="Also print the source of each shader.")] = False,
    context_length: language_options.ContextLengthOption = None,
    quantize: language_options.QuantizeOption = None,
    adapter: options.AdapterOption = None,
    precision: model_kinds.PrecisionOption = None,
    format: options.FormatOption = "table",
) -> None:
    """Show a model's inputs, outputs, operators and plan, or a language model's sizes and step.

    It needs no GPU: the plan is for WebGPU's default limits unless --adapter is given. If the model needs
    operators that tinyinfer lacks, it lists them all and exits with status 1.

    \b
    Examples:
      tinyinfer inspect encoder.onnx --shape ids=1x32 --wgsl
      tinyinfer inspect model.gguf
    """
    wanted_shapes = options.parse_shapes(shapes)
    if wgsl and format == "csv":
        raise typer.BadParameter("it cannot go with --format csv", param_hint="--wgsl")

    for_language = {"--context-length": context_length, "--quantize": quantize}
    if model_kinds.is_language_model(model, for_language, {"--input": files, "--shape": shapes}):
        from tinyinfer.cli.inspection_language import describe_language_model
        from tinyinfer.language.files import open_model

        wanted = model_kinds.language_precision(precision)
        found = describe_language_model(open_model(model, context_length), adapter, wanted, quantize, wgsl)
        _print(format, found, _print_language_model)
        return

    from tinyinfer.cli.inspection import describe_model, describe_plan
    from tinyinfer.frontend import read_model
    from tinyinfer.inputs.files import read_inputs
    from tinyinfer.inputs.samples import sample_inputs

    storage = model_kinds.engine_precision(precision)
    loaded, plan = read_model(model), None
    try:
        loaded.require_support()
        sample = sample_inputs(loaded, read_inputs(files or (), loaded.inputs), wanted_shapes)
        options.note_guessed_shapes(sample.guessed)
        plan = describe_plan(sample, adapter, storage, wgsl)
    finally:  # a model that has no plan is the one most worth a look
        _print(format, describe_model(loaded) | {"plan": plan}, _print_model)


def _print(
    format: output.Format, model: dict[str, Any], print_model: Callable[[dict[str, Any]], None]
) -> None:
    plan = model["plan"]
    if format == "json":
        output.print_json(output.versioned(1, **model))
    elif format == "csv":
        output.print_csv(Table(_DISPATCH_COLUMNS, plan["dispatches"] if plan else []))
    else:
        print_model(model)
        if plan:
            _print_plan(plan)


def _print_model(model: dict[str, Any]) -> None:
    for title, key in (("Input", "inputs"), ("Output", "outputs")):
        columns = (Column("name", title), Column("dtype", "Type"), Column("shape", "Shape", show_shape))
        output.print_table(Table(columns, model[key]))
        output.print_line()
    operators = ", ".join(f"{count} {name}" for name, count in model["operators"].items())
    output.print_line(f"Opset:     {model['opset'] or 'none'}")
    output.print_line(f"Weights:   {show_bytes(model['weight_bytes'])}")
    output.print_line(f"Operators: {operators or 'none'}")
    if model["unsupported"]:
        rows = [{"name": name, "count": count} for name, count in model["unsupported"].items()]
        output.print_line()
        output.print_table(Table((Column("name", "Unsupported"), Column("count", "Uses")), rows))


def _print_language_model(model: dict[str, Any]) -> None:
    output.print_table(Table(_FORMAT_COLUMNS, model["formats"]))
    window = f", within a window of {model['window']:,}" if model["window"] else ""
    each, whole = (show_bytes(model[key]) for key in ("cache_bytes_per_token", "cache_bytes"))
    for line in (
        "",
        "Model:      {name}, of the {architecture} architecture".format(**model),
        "Layers:     {layers}, of width {width:,}, and {hidden:,} in the feed-forward part".format(**model),
        "Heads:      {heads} of size {head_size}, with {kv_heads} for keys and values".format(**model)
        + window,
        f"Vocabulary: {model['vocabulary']:,}",
        "Sampling:   temperature {temperature:g}, top-k {top_k}, top-p {top_p:g}, min-p {min_p:g}".format(
            **model["sampling"]
        ),
        f"Weights:    {show_bytes(model['weight_bytes'])} for {show_count(model['parameters'])} parameters",
        f"Cache:      {each} a token; {whole} for the context of {model['context_length']:,}",
    ):
        output.print_line(line)


def _print_plan(plan: dict[str, Any]) -> None:
    memory = ", ".join(f"{role} {show_bytes(size)}" for role, size in plan["buffer_bytes"].items())
    output.print_line()
    output.print_table(Table(_DISPATCH_COLUMNS, plan["dispatches"]))
    output.print_line()
    if "inputs" in plan:
        output.print_line(f"Inputs:     {output.show_tensors(plan['inputs'])}")
    output.print_line(f"Made for:   {plan['adapter'] or 'WebGPU default limits'}, {plan['precision']}")
    output.print_line(f"Dispatches: {sum(dispatch['runs'] for dispatch in plan['dispatches'])}")
    if plan.get("first_stage_only"):
        output.print_line(
            "            in the first stage; the rest is planned from the data, as the model runs"
        )
    output.print_line(f"Shaders:    {plan['shaders']}")
    output.print_line(f"FLOPs:      {show_count(plan['flops'])}")
    output.print_line(f"Buffers:    {memory}")
    for number, source in enumerate(plan.get("wgsl", ())):
        for line in ("", f"// Shader {number}", *source.splitlines()):
            output.print_line(line)
