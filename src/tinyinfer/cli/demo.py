"""`tinyinfer demo`."""

from tinyinfer.cli import output
from tinyinfer.cli.options import AdapterOption, DeviceOption, FormatOption, PrecisionOption, open_engine
from tinyinfer.cli.output import Column, Table, show_ms

_COLUMNS = (
    Column("image", "Image"),
    Column("digit", "Predicted"),
    Column("probability", "Probability", "{:.1%}".format),
)


def demo(
    device: DeviceOption = "auto",
    adapter: AdapterOption = None,
    precision: PrecisionOption = "fp32",
    format: FormatOption = "table",
) -> None:
    """Classify ten handwritten digits, offline.

    \b
    Example:
      tinyinfer demo
    """
    from tinyinfer.cli.summaries import device_name
    from tinyinfer.demo.digits import classify_digits

    with open_engine(device, adapter, precision) as engine:
        predictions, timings = classify_digits(engine)
    output.print_result(
        format,
        output.versioned(1, device=device_name(engine), predictions=predictions, **timings.as_data()),
        Table(_COLUMNS, predictions),
        f"Device:  {device_name(engine)}",
        f"Latency: {show_ms(timings.warm.median)} for all ten (median of {timings.warm.runs} runs), "
        f"after a first run of {show_ms(timings.first_run_ms)}",
    )
