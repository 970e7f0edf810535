"""`tinyinfer batch`."""

from pathlib import Path
from typing import Annotated

import typer

from tinyinfer.cli import options, output, reading
from tinyinfer.cli.failures import FAILED
from tinyinfer.cli.output import Column, Table

_COLUMNS = (
    Column("inputs", "Inputs", "{:,}".format),
    Column("done", "Done now", "{:,}".format),
    Column("already_done", "Done before", "{:,}".format),
    Column("failed", "Failed", "{:,}".format),
)


def batch(
    model: options.ModelArgument,
    inputs: Annotated[
        str, typer.Argument(metavar="INPUTS", help="A folder, a glob in quotes, or the URL of either.")
    ],
    destination: Annotated[
        str, typer.Option("--output", "-o", metavar="OUT_DIR", help="The results' folder.")
    ],
    batch_size: Annotated[int, typer.Option(min=1, metavar="N", help="How many files run at once.")] = 32,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster, or on a new one: local.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many Ray actors; one for each GPU by default.")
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
    """Run a model on many files. After a stop, the same command goes on.

    It writes results.csv, and all outputs as .npz parts. A bad file is reported, and the rest go on.

    \b
    Examples:
      tinyinfer batch resnet.onnx photos -o out --preset imagenet --labels labels.txt
      tinyinfer batch classifier.onnx 'rows/*.csv' -o scores
    """
    if workers and ray is None:
        raise typer.BadParameter("it needs --ray", param_hint="--workers")
    if "://" in destination:
        raise typer.BadParameter("it must be a folder on this machine", param_hint="--output")
    options.require_one_device(device, adapter)
    how = reading.read_options(preset, resize, crop, layout, bgr, scale, mean, std, decimal, header)

    from tinyinfer.batch.folder import REPORT_FILE
    from tinyinfer.batch.job import Job, absolute, digest_of
    from tinyinfer.batch.on_ray import outcomes_on_ray, require_ray
    from tinyinfer.batch.report import Report
    from tinyinfer.batch.running import run_job
    from tinyinfer.batch.worker import Worker

    if ray is not None:
        require_ray()
    kept, folder = tuple(keep_fp32 or ()), Path(destination).expanduser()
    job = Job(
        absolute(model), digest_of(model), absolute(inputs), how, precision, kept, device, adapter, batch_size
    )
    tally = run_job(
        job,
        folder,
        lambda files: (
            Worker(job, adapter).outcomes(files) if ray is None else outcomes_on_ray(job, files, ray, workers)
        ),
        Report(top or (reading.DEFAULT_TOP if labels else None), labels),
        output.write_csv,
        output.note,
    )._asdict()
    output.note(f"Wrote {folder / REPORT_FILE}")
    output.print_result(format, output.versioned(1, **tally), Table(_COLUMNS, [tally]))
    if tally["failed"]:
        raise typer.Exit(FAILED)
