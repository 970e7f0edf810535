"""`tinyinfer tune`."""

from dataclasses import asdict

from tinyinfer.cli import options, output
from tinyinfer.cli.output import Column, Table

_COLUMNS = (
    Column("kernel", "Kernel"),
    Column("node", "First node"),
    Column("default", "Default"),
    Column("default_us", "µs", "{:,.1f}".format),
    Column("best", "Tuned"),
    Column("best_us", "µs", "{:,.1f}".format),
)


def tune(
    model: options.ModelArgument,
    files: options.InputsOption = None,
    shapes: options.ShapesOption = None,
    adapter: options.AdapterOption = None,
    precision: options.PrecisionOption = "fp32",
    format: options.FormatOption = "table",
) -> None:
    """Time a model's kernel variants on this GPU, and keep the fastest.

    From then on, every engine on this adapter and driver uses them for problems of the same sizes.

    \b
    Example:
      tinyinfer tune encoder.onnx --shape ids=1x32
    """
    wanted_shapes = options.parse_shapes(shapes)

    from tinyinfer.cli.summaries import device_name
    from tinyinfer.engine import tune_again
    from tinyinfer.measurement.timing import inputs_to_time

    with options.open_engine("gpu", adapter, precision) as engine:
        feeds, guessed = inputs_to_time(model, files or (), wanted_shapes)
        options.note_guessed_shapes(guessed)
        rows = [asdict(finding) for finding in tune_again(engine.load_model(model), feeds)]
    default, tuned = (sum(row[key] for row in rows) for key in ("default_us", "best_us"))
    document = output.versioned(1, device=device_name(engine), precision=engine.precision, sites=rows)
    footer = f"These kernels take {default:,.0f} µs by default, and {tuned:,.0f} µs tuned."
    output.print_result(format, document, Table(_COLUMNS, rows), footer)
