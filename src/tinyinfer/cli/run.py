"""`tinyinfer run`."""

from pathlib import Path
from typing import Annotated

import typer

from tinyinfer.cli import options, output, reading
from tinyinfer.cli.output import Column, Table

_COLUMNS = (
    Column("name", "Output"),
    Column("dtype", "Type"),
    Column("shape", "Shape"),
    Column("min", "Min", "{:.6g}".format),
    Column("mean", "Mean", "{:.6g}".format),
    Column("max", "Max", "{:.6g}".format),
)
_CLASS_COLUMNS = (
    Column("item", "Item"),
    Column("rank", "Rank"),
    Column("class", "Class"),
    Column("label", "Label"),
    Column("score", "Score", "{:.4f}".format),
)
_LINE_COLUMN = Column("line", "Line")


def run(
    model: options.ModelArgument,
    files: options.InputsOption = None,
    destination: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT.npz", help="Where to save all outputs.")
    ] = None,
    labels: reading.Labels = None,
    top: reading.Top = None,
    preset: reading.Preset = None,
    resize: reading.Resize = None,
    crop: reading.Crop = None,
    layout: reading.Layout = None,
    bgr: reading.Bgr = False,
    scale: reading.Scale = None,
    mean: reading.Mean = None,
    std: reading.Std = None,
    decimal: reading.DecimalMark = None,
    header: reading.Header = None,
    device: options.DeviceOption = "auto",
    adapter: options.AdapterOption = None,
    precision: options.PrecisionOption = "fp32",
    keep_fp32: options.KeepOption = None,
    format: options.FormatOption = "table",
) -> None:
    """Run a model once, and summarize or save its outputs.

    \b
    Examples:
      tinyinfer run resnet.onnx -i cat.jpg --preset imagenet --labels labels.txt
      tinyinfer run classifier.onnx -i rows.csv -o out.npz
      tinyinfer run encoder.onnx -i ids=ids.npy -i mask=mask.npy -o out.npz
    """
    if destination is not None and destination.suffix.lower() != ".npz":
        raise typer.BadParameter("the file's name must end in .npz", param_hint="--output")
    how = reading.read_options(preset, resize, crop, layout, bgr, scale, mean, std, decimal, header)

    from tinyinfer.cli.summaries import device_name, summarize_arrays
    from tinyinfer.inputs.classes import class_scores, top_classes
    from tinyinfer.inputs.files import read_inputs
    from tinyinfer.inputs.labels import read_labels
    from tinyinfer.storage.array_files import write_npz

    with options.open_engine(device, adapter, precision, keep_fp32) as engine:
        engine.load_model(model)
        feeds = read_inputs(files or (), engine.inputs, how, output.note)
        results = engine.run(feeds)
    if destination is not None:
        write_npz(destination, results)
        output.note(f"Wrote {destination}")
    summaries = summarize_arrays(results)
    document = output.versioned(1, device=device_name(engine), outputs=summaries)
    table = Table(_COLUMNS, summaries)
    if feeds.lines is not None:
        document["lines"] = feeds.lines.tolist()
    if labels or top:
        scores = class_scores(*next(iter(results.items())))
        names = read_labels(labels, scores.shape[1]) if labels else None
        document["classes"] = classes = top_classes(scores, top or reading.DEFAULT_TOP, names, feeds.lines)
        table = Table(_CLASS_COLUMNS if feeds.lines is None else (*_CLASS_COLUMNS, _LINE_COLUMN), classes)
        if unranked := sum(row["class"] is None for row in classes):
            output.note(f"Items whose scores hold NaN, and so give no class: {unranked:,}")
    output.print_result(format, document, table)
