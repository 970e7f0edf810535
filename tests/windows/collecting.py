"""A pytest plugin for Wine, where a Direct3D 12 device holds 2 GB until Python collects it."""

import gc

import psutil

_MIN_BYTES = 4 << 30
_MIN_GROWTH = 1 << 30  # what one collection could not free, the next cannot either

_limit = _MIN_BYTES


def pytest_runtest_logfinish():
    global _limit
    process = psutil.Process()
    if process.memory_info().rss > _limit:
        gc.collect()
        _limit = max(_MIN_BYTES, process.memory_info().rss + _MIN_GROWTH)
