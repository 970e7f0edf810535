"""`tinyinfer exec`."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from ctypes import c_int32
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Annotated

import typer

from tinyinfer.cli import options
from tinyinfer.errors import TinyInferError


def exec(
    context: typer.Context,
    program: Annotated[
        list[str],
        typer.Argument(metavar="SCRIPT | -m MODULE [ARGS...]", help="As for `python`."),
    ],
    precision: options.PrecisionOption = "fp32",
    device: options.DeviceOption = "auto",
) -> None:
    """Run a Python program with tinyinfer in place of ONNX Runtime.

    In it, and in the processes that it starts, `import onnxruntime` gives tinyinfer's stand-in. All that
    follows the script or the module is passed to it. The script may be an installed package's command.

    \b
    Example:
      tinyinfer exec classify.py rows.csv
    """
    if program[0] in ("python", "python3") and program[1:]:
        program = program[1:]
    if program[0] == "-h":  # the parser is not told of it, since it would find one in `-mhttp.server`
        typer.echo(context.get_help())
        return
    if program[0].startswith("-") and program[0][:2] not in ("-", "-m", "-c"):
        context.fail(f"No such option: {program[0]}")

    from tinyinfer.integrations.ort.replacing import Settings, python_path

    if not os.path.lexists(program[0]):  # such a command is a Python script, on Windows too
        program[0] = shutil.which(program[0], path=sysconfig.get_path("scripts")) or program[0]
    # Python searches this folder before the stand-in's.
    folder = Path.cwd() if program[0].startswith("-") else Path(program[0]).resolve().parent
    if (local := PathFinder.find_spec("onnxruntime", [str(folder)])) and local.origin:
        advice = "call tinyinfer.replace_onnxruntime() at the program's start instead"
        raise TinyInferError(f"Python would import {local.origin}, and not the stand-in; {advice}")
    command = [sys.executable, *program]
    environment = os.environ | {"PYTHONPATH": python_path(Settings(precision, device))}
    if sys.platform == "win32":  # where no process can become another. Ctrl-C reaches the program too
        signal.signal(signal.SIGINT, lambda *_: None)
        status = subprocess.call(command, env=environment)
        raise typer.Exit(c_int32(status).value)  # Python exits with -1 for one past 2**31, as a crash's is
    os.execve(sys.executable, command, environment)
