"""What code for ONNX Runtime builds before it makes a session, so that `import tinyinfer as ort` works.

None of it has any effect. What would change a result, such as a custom operator or an overridden
initializer, is left out, so that code which needs it fails.
"""

from __future__ import annotations

from enum import IntEnum


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions:
    """Any attribute may be set, and none has an effect: they tune parts of ONNX Runtime."""

    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    intra_op_num_threads = inter_op_num_threads = 0

    def __setattr__(self, name: str, value: object) -> None:  # declared, so that type checkers allow any
        super().__setattr__(name, value)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Has no effect."""

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Has no effect, since the first plan is built for the first input's sizes anyway."""
