"""The sizes that the environment may adjust."""

from tinyinfer.storage.bounded import bytes_setting


def max_trace_bytes() -> int:
    """Of one trace's JSON, once decompressed."""
    return bytes_setting("TINYINFER_MAX_TRACE_BYTES", 4 << 30)


def max_snapshot_bytes() -> int:
    """Of one pickle of the allocator, once decompressed. Its objects take several times as much."""
    return bytes_setting("TINYINFER_MAX_SNAPSHOT_BYTES", 512 << 20)


def cache_bytes() -> int:
    """Of all cached columns together."""
    return bytes_setting("TINYINFER_TRACE_CACHE_BYTES", 2 << 30)


def viewer_bytes() -> int:
    """Of all the traces that a viewer keeps in memory."""
    return bytes_setting("TINYINFER_VIEWER_BYTES", 2 << 30)
