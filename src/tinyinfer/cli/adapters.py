"""Says what there is to run on, and what an engine runs on."""

from __future__ import annotations

import platform
from typing import TYPE_CHECKING, Any

from tinyinfer import __version__
from tinyinfer.errors import NoAdapterError
from tinyinfer.gpu import GPUContext, device_of, install_advice, list_adapters

if TYPE_CHECKING:
    from tinyinfer.engine import InferenceEngine


def describe_adapters() -> list[dict[str, Any]]:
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
            "features": sorted(info.features),
            "limits": dict(info.limits),
        }
        for index, info in enumerate(adapters)
    ]


def self_test_report(adapter: str | None) -> dict[str, Any]:
    """Runs the whole self-test. The report names no user, host or path, so it can go into a public bug."""
    from tinyinfer.runtime.verdicts import library_version, retest  # listing needs no compiler

    with GPUContext(adapter) as context:
        info, device = context.info, device_of(context)
        outcomes, unit = retest(device), device.target.matrix_unit
    return {
        "device": str(info),
        "driver": info.driver,
        "library": f"{info.library} {library_version(info)}",
        "features": sorted(info.features),
        "subgroup": device.target.subgroup if device.target.subgroup > 1 else None,
        "matrix_unit": unit and f"{unit.side}x{unit.side} on {unit.threads} threads",
        "tinyinfer": __version__,
        "python": platform.python_version(),
        "system": platform.platform(),
        "failed": sorted({outcome.case.feature for outcome in outcomes if outcome.has_failed}),
        "cases": [
            {"feature": case.feature, "case": case.name, "result": result, "detail": detail}
            for case, result, detail in outcomes
        ],
    }


def device_name(engine: InferenceEngine) -> str:
    return str(engine.context.info) if engine.context else "NumPy (CPU)"
