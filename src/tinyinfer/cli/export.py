"""`tinyinfer export`."""

import shlex
import subprocess
import sys
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from tinyinfer.cli import options, output
from tinyinfer.cli.output import Column, Table, show_bytes, show_shape

_COLUMNS = (
    Column("role", "Role"),
    Column("name", "Name"),
    Column("dtype", "Type"),
    Column("shape", "Shape", show_shape),
)


def export(
    model: options.ModelArgument,
    folder: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", help="A new or empty folder, or an earlier export."),
    ],
    files: options.InputsOption = None,
    shapes: options.ShapesOption = None,
    precision: options.PrecisionOption = "fp32",
    keep_fp32: options.KeepOption = None,
    format: options.FormatOption = "table",
) -> None:
    """Write a folder that runs a model in a browser.

    It holds model.js, an ES module with no dependency; the weights; and index.html, which runs and
    benchmarks the model. Shapes are fixed at export, by --shape or -i. It needs no GPU.

    \b
    Example:
      tinyinfer export encoder.onnx --shape ids=1x32 -o site
    """
    wanted_shapes = options.parse_shapes(shapes)

    from tinyinfer.compiler import CompileOptions
    from tinyinfer.export import freeze, require_replaceable, write_folder
    from tinyinfer.frontend import read_model
    from tinyinfer.inputs.files import read_inputs
    from tinyinfer.storage import is_url

    require_replaceable(folder)  # before a download that may be long
    loaded = read_model(model)
    loaded.require_support()
    given = read_inputs(files or (), loaded.inputs)
    compile_options = CompileOptions(half=precision == "fp16", keep_fp32=frozenset(keep_fp32 or ()))
    frozen = freeze(loaded, given, wanted_shapes, compile_options)
    options.note_guessed_shapes(frozen.sample.guessed)
    for name in frozen.fixed:
        output.note(f"The values of {name!r} decide a shape, so the export holds them as a constant.")
    # The folder is for publishing, so it gets neither the path nor what a URL may hold of credentials.
    manifest = write_folder(frozen, Path(urlsplit(model).path if is_url(model) else model).name, folder)

    tensors = {
        role: [{key: tensor[key] for key in ("name", "dtype", "shape")} for tensor in manifest[role]]
        for role in ("inputs", "outputs")
    }
    rows = [{"role": role.removesuffix("s"), **tensor} for role in tensors for tensor in tensors[role]]
    weight_bytes = sum(piece["bytes"] for piece in manifest["weights"])
    totals = {"weight_bytes": weight_bytes, "dispatches": len(manifest["dispatches"])}
    output.print_result(
        format,
        output.versioned(1, folder=str(folder), precision=precision, **tensors, **totals),
        Table(_COLUMNS, rows),
        f"Weights:    {show_bytes(weight_bytes)}, {precision}",
        f"Dispatches: {totals['dispatches']}",
    )
    output.note(f"Wrote {folder}. To try it, open http://127.0.0.1:8000 while this runs:")
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join  # cmd.exe keeps single quotes
    output.note(f"  python -m http.server --bind 127.0.0.1 --directory {join([str(folder)])}")
