"""`tinyinfer inspect`."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer

from tinyinfer.cli import options, output
from tinyinfer.cli.output import Column, Table, show_bytes, show_count, show_shape


def _show_nodes(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) < 3 else f"{names[0]} and {len(names) - 1} more"


_DISPATCH_COLUMNS = (
    Column("index", "#"),
    Column("kernel", "Kernel"),
    Column("variant", "Variant"),
    Column("shader", "Shader"),
    Column("workgroups", "Workgroups", "{:,}".format),
    Column("flops", "FLOPs", show_count),
    Column("bytes", "Bytes", show_bytes),
    Column("nodes", "Nodes", _show_nodes),
)


def inspect(
    model: options.ModelArgument,
    files: options.InputsOption = None,
    shapes: options.ShapesOption = None,
    wgsl: Annotated[bool, typer.Option("--wgsl", help="Also print the source of each shader.")] = False,
    adapter: options.AdapterOption = None,
    precision: options.PrecisionOption = "fp32",
    format: options.FormatOption = "table",
) -> None:
    """Show a model's inputs, outputs, operators and plan.

    It needs no GPU: the plan is for WebGPU's default limits unless --adapter is given. If the model needs
    operators that tinyinfer lacks, it lists them all and exits with status 1.

    \b
    Example:
      tinyinfer inspect encoder.onnx --shape ids=1x32 --wgsl
    """
    wanted_shapes = options.parse_shapes(shapes)
    if wgsl and format == "csv":
        raise typer.BadParameter("it cannot go with --format csv", param_hint="--wgsl")

    from tinyinfer.cli.inspection import describe_model, describe_plan
    from tinyinfer.frontend import read_model
    from tinyinfer.inputs.files import read_inputs
    from tinyinfer.inputs.samples import sample_inputs

    loaded, plan = read_model(model), None
    try:
        loaded.require_support()
        sample = sample_inputs(loaded, read_inputs(files or (), loaded.inputs), wanted_shapes)
        options.note_guessed_shapes(sample.guessed)
        plan = describe_plan(sample, adapter, precision, wgsl)
    finally:  # a model that has no plan is the one most worth a look
        _print(format, describe_model(loaded), plan)


def _print(format: output.Format, model: dict[str, Any], plan: dict[str, Any] | None) -> None:
    if format == "json":
        output.print_json(output.versioned(1, **model, plan=plan))
    elif format == "csv":
        output.print_csv(Table(_DISPATCH_COLUMNS, plan["dispatches"] if plan else []))
    else:
        _print_model(model)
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


def _print_plan(plan: dict[str, Any]) -> None:
    memory = ", ".join(f"{role} {show_bytes(size)}" for role, size in plan["buffer_bytes"].items())
    output.print_line()
    output.print_table(Table(_DISPATCH_COLUMNS, plan["dispatches"]))
    output.print_line()
    output.print_line(f"Inputs:     {output.show_tensors(plan['inputs'])}")
    output.print_line(f"Made for:   {plan['adapter'] or 'WebGPU default limits'}, {plan['precision']}")
    output.print_line(f"Dispatches: {len(plan['dispatches'])}")
    if plan["first_stage_only"]:
        output.print_line(
            "            in the first stage; the rest is planned from the data, as the model runs"
        )
    output.print_line(f"Shaders:    {plan['shaders']}")
    output.print_line(f"FLOPs:      {show_count(plan['flops'])}")
    output.print_line(f"Buffers:    {memory}")
    for number, source in enumerate(plan.get("wgsl", ())):
        for line in ("", f"// Shader {number}", *source.splitlines()):
            output.print_line(line)
