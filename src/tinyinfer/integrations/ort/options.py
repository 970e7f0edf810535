"""The options of a session and of a run.

Those that only tune ONNX Runtime have no effect. Those that change a result are obeyed, or raise.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyinfer.integrations.ort.errors import InvalidArgument, MisuseError, refuse
from tinyinfer.ir.types import Array

if TYPE_CHECKING:
    from tinyinfer.integrations.ort.values import OrtValue


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtExecutionProviderDevicePolicy(IntEnum):
    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


class _Options:
    log_severity_level, log_verbosity_level, logid = -1, 0, ""

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}

    def __setattr__(self, name: str, value: object) -> None:  # declared, so that type checkers allow any
        super().__setattr__(name, value)

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise MisuseError(f"the options have no entry {key!r}")
        return self._entries[key]


class SessionOptions(_Options):
    """Any attribute may be set."""

    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode, execution_order = ExecutionMode.ORT_SEQUENTIAL, ExecutionOrder.DEFAULT
    intra_op_num_threads = inter_op_num_threads = 0
    enable_cpu_mem_arena = enable_mem_pattern = enable_mem_reuse = use_per_session_threads = True
    enable_profiling = use_deterministic_compute = False
    optimized_model_filepath, profile_file_prefix = "", "onnxruntime_profile_"

    def __init__(self) -> None:
        super().__init__()
        self._initializers: dict[str, OrtValue] = {}
        self._required: list[str] = []  # the model need not have the other initializers
        self._files: dict[str, Array] = {}
        self._sizes_by_name: dict[str, int] = {}
        self._sizes_by_denotation: dict[str, int] = {}
        self._providers: list[tuple[str, dict[str, str]]] = []

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entry(key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """The session describes its inputs and outputs with this size."""
        self._sizes_by_name[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._sizes_by_denotation[denotation.lower()] = size

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Replace a weight of the model, by one of the same shape and type. A session copies it."""
        if name in self._initializers:
            raise InvalidArgument(f"the initializer {name!r} was added already")
        self._initializers[name] = value

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        if len(names) != len(values):
            raise MisuseError(f"there are {len(names)} names for {len(values)} initializers")
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)
            self._required.append(name)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """The contents of the model's weights files, by the names that the model has for them."""
        if not len(names) == len(buffers) == len(lengths):
            raise MisuseError("there must be as many buffers and lengths as names")
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._files[name] = np.frombuffer(buffer, np.uint8)[:length]

    def add_provider(self, name: str, options: dict[str, str]) -> None:
        self._providers.append((name, dict(options)))

    def has_providers(self) -> bool:
        return bool(self._providers)

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy) -> None:
        """Has no effect."""

    def register_custom_ops_library(self, path: str) -> None:
        refuse(f"libraries of custom operators, such as {path}")


class RunOptions(_Options):
    """While `terminate` is set, a run raises: at once, or as it ends if it had begun."""

    terminate = only_execute_path_to_fetches = False

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entry(key)

    def add_active_adapter(self, adapter: object) -> None:
        refuse("LoRA adapters; feed their parameters as inputs")
