"""ONNX Runtime's calls about its build, logger, telemetry, threads and allocators. None has any effect."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

import tinyinfer

VERSION = "1.32.0"  # of the interface that the stand-in follows. Its metadata says the same


class OrtAllocatorType(IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType


class OrtArenaCfg:
    def __init__(self, *settings: int | Mapping[str, int]) -> None: ...


def get_version_string() -> str:
    return VERSION


def get_build_info() -> str:
    return f"tinyinfer {tinyinfer.__version__}, in place of ONNX Runtime {VERSION}"


def print_debug_info() -> None:
    print(get_build_info())


def has_collective_ops() -> bool:
    return False


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: object = None
) -> None: ...


def set_default_logger_severity(severity: int, /) -> None: ...


def set_default_logger_verbosity(verbosity: int, /) -> None: ...


def set_default_logger_callback(callback: object, severity: int = 2) -> None: ...


def enable_telemetry_events() -> None:
    """tinyinfer has no telemetry."""


def disable_telemetry_events() -> None: ...


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None: ...


def create_and_register_allocator(memory_info: OrtMemoryInfo, arena: OrtArenaCfg | None, /) -> None: ...


def create_and_register_allocator_v2(
    provider: str, memory_info: OrtMemoryInfo, options: Mapping[str, str], arena: OrtArenaCfg | None, /
) -> None: ...
