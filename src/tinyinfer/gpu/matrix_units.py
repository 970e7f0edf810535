"""Chooses among the matrix products that an adapter says it has hardware for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from tinyinfer.plan import MatrixUnit

_FACTOR_BITS = {"f16": 16, "f32": 32}


def best_matrix_unit(configs: Iterable[Mapping[str, Any]]) -> MatrixUnit | None:
    """Of those that sum in float32, the largest with half-precision factors, or else with float32 ones."""
    units = [
        MatrixUnit(config["m"], config["max_subgroup_size"], _FACTOR_BITS[config["component_type"]])
        for config in configs
        if config["component_type"] in _FACTOR_BITS
        and config["result_component_type"] == "f32"
        and config["m"] == config["n"] == config["k"]
        # A kernel shares its work among subgroups, so it must know their size.
        and config["min_subgroup_size"] == config["max_subgroup_size"]
    ]
    return max(units, key=lambda unit: (-unit.bits, unit), default=None)
