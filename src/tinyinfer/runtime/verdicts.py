"""What the self-test found on an adapter and driver. Kept between processes, it decides what may run."""

from __future__ import annotations

import hashlib
import json
import platform
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import get_args

from tinyinfer.errors import DeviceError, StorageError, TinyInferWarning
from tinyinfer.gpu import AdapterInfo, Device
from tinyinfer.ir import ops
from tinyinfer.ir.graph import Graph, Node
from tinyinfer.ir.types import FLOAT16
from tinyinfer.runtime import self_test_cases
from tinyinfer.runtime.calibration import fitted, kept_figures
from tinyinfer.runtime.fingerprints import source_fingerprint
from tinyinfer.runtime.probes import Figures
from tinyinfer.runtime.self_test import Outcome, run_cases
from tinyinfer.runtime.self_test_cases import Feature
from tinyinfer.storage import atomic_write, cache_dir

_ADVICE = "`tinyinfer devices --test` prints a report"
# The features that have no other variant, and the nodes that may use each.
_USED_BY: dict[Feature, Callable[[Node], bool]] = {
    "packed stores": lambda node: node.dtype.itemsize < 4 and node.dtype != FLOAT16,
    "half-precision stores": lambda node: node.dtype == FLOAT16,
    # A softmax that is spelled out has not been recognised yet.
    "masks": lambda node: (
        isinstance(node.op, ops.Softmax | ops.Attention) or node.op == ops.Elementwise("exp")
    ),
    "infinities": lambda node: node.dtype.kind == "f",
    "products": lambda node: isinstance(node.op, ops.MatMul | ops.Conv),
    "packed weights": lambda node: isinstance(node.op, ops.PackedMatMul | ops.PackedGather),
    "reductions": lambda node: isinstance(node.op, ops.Reduce | ops.Normalize),
    "functions": lambda node: (
        any(node.op == ops.Elementwise(name) for name in ("tanh", "erf", "sin"))
        or (isinstance(node.op, ops.Attention) and bool(node.op.softcap))
    ),
    "64-bit integers": lambda node: node.dtype.kind in "iu" and node.dtype.itemsize == 8,
    "sorting": lambda node: isinstance(node.op, ops.Argsort | ops.TopK),
}

_verdicts: dict[str, Verdict] = {}


@dataclass(frozen=True)
class Verdict:
    adapter: str
    failed: frozenset[Feature]
    figures: Figures | None

    @property
    def allows_half(self) -> bool:
        return "half-precision stores" not in self.failed

    def require_support(self, graph: Graph) -> None:
        """Refuse a graph that the driver may compute wrongly."""
        for feature in sorted(self.failed & _USED_BY.keys()):
            if any(_USED_BY[feature](node) for node in graph.nodes if node.inputs and not node.key):
                raise DeviceError(
                    f"the driver of {self.adapter} fails the self-test of {feature}, which this model needs. "
                    f'Update the driver, or use another adapter or device="cpu". {_ADVICE}'
                )


def vet(device: Device) -> Verdict:
    """Test the device's adapter, unless that was done before, and fit its target to what was found."""
    identity = _identity(device.info)
    verdict = _verdicts.get(identity) or device.locked(lambda: _first_verdict(device, identity))
    if verdict.figures:
        device.target = fitted(device.target, verdict.figures)
    if "subgroups" in verdict.failed:  # kernels for matrix units use them too
        device.target = replace(device.target, subgroup=1, matrix_unit=None)
    if "matrix units" in verdict.failed:
        device.target = replace(device.target, matrix_unit=None)
    device.driver.is_trusted_to_pin = "pinned memory" not in verdict.failed
    return verdict


def retest(device: Device) -> tuple[list[Outcome], Figures | None]:
    """Run all cases, and measure again. Their verdict replaces the one that is kept."""
    identity = _identity(device.info)
    outcomes, figures = run_cases(device.gpu, self_test_cases.all_cases(), measure=True)
    figures = figures or kept_figures(device.info)
    _verdicts[identity] = Verdict(device.info.name, _store(identity, outcomes), figures)
    return outcomes, figures


def library_version(info: AdapterInfo) -> str:
    return str(sys.modules["wgpudawn" if info.library == "dawn" else "wgpu"].__version__)


def _first_verdict(device: Device, identity: str) -> Verdict:
    if identity not in _verdicts:  # another thread may have held the lock first
        failed, figures = _read(identity), kept_figures(device.info)
        if failed is None:
            outcomes, measured = run_cases(device.gpu, self_test_cases.quick_cases(), measure=not figures)
            failed, figures = _store(identity, outcomes), figures or measured
        _verdicts[identity] = Verdict(device.info.name, failed, figures)
        if dropped := " and ".join(sorted(failed & {"subgroups", "matrix units", "pinned memory"})):
            message = f"running without {dropped}, which failed the self-test on {device.info.name}"
            warnings.warn(f"{message}. {_ADVICE}", TinyInferWarning, stacklevel=1)
    return _verdicts[identity]


def _identity(info: AdapterInfo) -> str:
    """All that a verdict depends on. Metal names no driver, whose version is that of macOS."""
    driver = [info.name, info.backend, info.driver, _macos_version(), info.library, library_version(info)]
    kernels = source_fingerprint("kernels/*.py", "kernels/wgsl/*", "runtime/self_test*.py")
    return ", ".join([*driver, *sorted(info.features), kernels])


@cache
def _macos_version() -> str:
    return platform.mac_ver()[0]


def _path(identity: str) -> Path:
    return cache_dir() / "self-test" / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"


def _read(identity: str) -> frozenset[Feature] | None:
    """None if the file is missing or damaged."""
    with suppress(OSError, ValueError, RecursionError):
        match json.loads(_path(identity).read_bytes()):
            case {"adapter": adapter, "failed": list(failed)} if adapter == identity:
                return frozenset(failed) if all(name in get_args(Feature) for name in failed) else None
    return None


def _store(identity: str, outcomes: Sequence[Outcome]) -> frozenset[Feature]:
    """Gives the features that failed. An error, unlike a wrong number, may pass, so it is not kept."""
    failed = frozenset(outcome.case.feature for outcome in outcomes if outcome.has_failed)
    if all(outcome.result != "error" for outcome in outcomes):
        with suppress(StorageError), atomic_write(_path(identity)) as file:  # the next process can test again
            file.write(json.dumps({"adapter": identity, "failed": sorted(failed)}, indent=1).encode())
    return failed
