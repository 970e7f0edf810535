"""`tinyinfer devices`."""

from typing import Annotated

import typer

from tinyinfer.cli import output
from tinyinfer.cli.options import AdapterOption, FormatOption
from tinyinfer.cli.output import Column, Table
from tinyinfer.errors import DeviceError

_COLUMNS = (
    Column("index", "Index"),
    Column("name", "Name"),
    Column("backend", "Backend"),
    Column("type", "Type"),
    Column("driver", "Driver"),
)
_CASE_COLUMNS = tuple(Column(key, key.title()) for key in ("feature", "case", "result", "detail"))
_FACTS = {
    "device": "Device",
    "driver": "Driver",
    "library": "Library",
    "features": "Features",
    "subgroup": "Subgroup",
    "matrix_unit": "Matrices",
    "tinyinfer": "tinyinfer",
    "python": "Python",
    "system": "System",
}


def devices(
    test: Annotated[
        bool, typer.Option("--test", help="Test an adapter's driver, and print a report to paste into a bug.")
    ] = False,
    adapter: AdapterOption = None,
    format: FormatOption = "table",
) -> None:
    """List this machine's WebGPU adapters, the best first, or test one.

    With none, it says what to install and exits with status 1. A test that fails exits with status 1 too.

    \b
    Examples:
      tinyinfer devices --format json
      tinyinfer devices --test
    """
    if adapter is not None and not test:
        raise typer.BadParameter("it needs --test", param_hint="--adapter")
    if test:
        _test(adapter, format)
        return

    from tinyinfer.cli.adapters import describe_adapters

    adapters = describe_adapters()
    output.print_result(format, output.versioned(1, adapters=adapters), Table(_COLUMNS, adapters))


def _test(adapter: str | None, format: output.Format) -> None:
    from tinyinfer.cli.adapters import self_test_report

    report = self_test_report(adapter)
    facts = {key: report[key] for key in _FACTS} | {"features": ", ".join(report["features"])}
    columns = [*_CASE_COLUMNS, *(Column(key, key) for key in facts if format == "csv")]
    table = Table(columns, [case | facts for case in report["cases"]])
    lines = (f"{_FACTS[key] + ':':<11}{value or '-'}" for key, value in facts.items())
    output.print_result(format, output.versioned(1, **report), table, *lines)
    if report["failed"]:
        raise DeviceError(f"{report['device']} fails the self-test of {', '.join(report['failed'])}")
