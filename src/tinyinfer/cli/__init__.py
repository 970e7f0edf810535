"""The `tinyinfer` command: arguments in, tables out.

A command is one function in a file of the same name, and one line below. Its docstring is its help, and
ends with an example. It imports what does the work inside its body, so that `--help` loads none of that.
"""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from tinyinfer import __version__
from tinyinfer.cli import output
from tinyinfer.cli.batch import batch
from tinyinfer.cli.bench import bench
from tinyinfer.cli.chat import chat
from tinyinfer.cli.check import check
from tinyinfer.cli.demo import demo
from tinyinfer.cli.devices import devices
from tinyinfer.cli.diff import diff
from tinyinfer.cli.exec import exec
from tinyinfer.cli.export import export
from tinyinfer.cli.failures import reported_plainly
from tinyinfer.cli.inspect import inspect
from tinyinfer.cli.profile import profile
from tinyinfer.cli.report import report
from tinyinfer.cli.run import run
from tinyinfer.cli.serve import serve
from tinyinfer.cli.tune import tune
from tinyinfer.cli.view import view

COMMANDS = (
    demo,
    devices,
    chat,
    serve,
    run,
    exec,
    batch,
    inspect,
    check,
    bench,
    tune,
    profile,
    report,
    diff,
    view,
    export,
)
_SETTINGS = {
    "exec": {"allow_interspersed_args": False, "ignore_unknown_options": True}
}  # the rest is a program's


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with its status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    app = typer.Typer(
        add_completion=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # rich takes longer to import than all the rest
    )
    # A command that is named runs on its own. To parse the options before it, typer would import
    # pydantic, which more than doubles the time to the command's help.
    named = [command for command in COMMANDS if arguments[:1] == [command.__name__]]
    for command in named or COMMANDS:
        app.command(context_settings=_SETTINGS.get(command.__name__))(command)
    if not named:
        app.callback()(_tinyinfer)
    with reported_plainly():
        app(arguments[len(named) :], prog_name=f"tinyinfer {arguments[0]}" if named else "tinyinfer")


def _show_version(wanted: bool) -> None:
    if wanted:
        output.print_line(f"tinyinfer {__version__}")
        raise typer.Exit


def _tinyinfer(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Run language models and ONNX models on any GPU, through WebGPU.

    \b
    Example:
      tinyinfer demo
    """
