"""`tinyinfer devices`."""

import platform
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tinyinfer import __version__
from tinyinfer.cli import output
from tinyinfer.cli.options import AdapterOption, FormatOption
from tinyinfer.cli.output import Column, Table
from tinyinfer.errors import DeviceError, NoAdapterError

if TYPE_CHECKING:
    from tinyinfer.runtime.probes import Figures

_COLUMNS = (
    Column("index", "Index"),
    Column("name", "Name"),
    Column("backend", "Backend"),
    Column("type", "Type"),
    Column("driver", "Driver"),
    Column("speed", "Measured"),
)
_CASE_COLUMNS = tuple(Column(key, key.title()) for key in ("feature", "case", "result", "detail"))
_FACTS = {
    "device": "Device",
    "driver": "Driver",
    "library": "Library",
    "features": "Features",
    "subgroup": "Subgroup",
    "matrix_unit": "Matrices",
    "speed": "Measured",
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

    adapters = _adapters()
    output.print_result(format, output.versioned(1, adapters=adapters), Table(_COLUMNS, adapters))


def _test(adapter: str | None, format: output.Format) -> None:
    report = _self_test_report(adapter)
    facts = {key: report[key] for key in _FACTS} | {"features": ", ".join(report["features"])}
    columns = [*_CASE_COLUMNS, *(Column(key, key) for key in facts if format == "csv")]
    table = Table(columns, [case | facts for case in report["cases"]])
    lines = (f"{_FACTS[key] + ':':<11}{value or '-'}" for key, value in facts.items())
    output.print_result(format, output.versioned(1, **report), table, *lines)
    if report["failed"]:
        raise DeviceError(f"{report['device']} fails the self-test of {', '.join(report['failed'])}")


def _adapters() -> list[dict[str, Any]]:
    from tinyinfer.gpu import install_advice, list_adapters
    from tinyinfer.runtime.calibration import kept_figures

    adapters = list_adapters()
    if not adapters:
        raise NoAdapterError(f"no WebGPU adapter was found. {install_advice()}")
    return [
        {
            "index": index,
            "name": info.name,
            "backend": info.backend,
            "type": info.type,
            "driver": info.driver,
            **_speed(kept_figures(info)),
            "features": sorted(info.features),
            "limits": dict(info.limits),
        }
        for index, info in enumerate(adapters)
    ]


def _speed(figures: "Figures | None") -> dict[str, Any]:
    if figures is None:
        return {"speed": None, "figures": None}
    rates = f"{figures.flops_per_second / 1e12:.3g} TFLOP/s, {figures.bytes_per_second / 1e9:,.0f} GB/s"
    speed = f"{figures.cores:.0f} cores, {rates}, {figures.dispatch_seconds * 1e6:.1f} us a dispatch"
    return {"speed": speed, "figures": figures._asdict()}


def _self_test_report(adapter: str | None) -> dict[str, Any]:
    """Runs the whole self-test. The report names no user, host or path, so it can go into a public bug."""
    from tinyinfer.gpu import GPUContext, device_of
    from tinyinfer.runtime.verdicts import library_version, retest

    with GPUContext(adapter) as context:
        info, device = context.info, device_of(context)
        (outcomes, figures), unit = retest(device), device.target.matrix_unit
    return {
        "device": str(info),
        "driver": info.driver,
        "library": f"{info.library} {library_version(info)}",
        "features": sorted(info.features),
        "subgroup": device.target.subgroup if device.target.subgroup > 1 else None,
        "matrix_unit": unit and f"{unit.side}x{unit.side} f{unit.bits} on {unit.threads} threads",
        **_speed(figures),
        "tinyinfer": __version__,
        "python": platform.python_version(),
        "system": platform.platform(),
        "failed": sorted({outcome.case.feature for outcome in outcomes if outcome.has_failed}),
        "cases": [
            {"feature": case.feature, "case": case.name, "result": result, "detail": detail}
            for case, result, detail in outcomes
        ],
    }
