"""Exact nearest-neighbour search in a table that stays on the GPU."""

from __future__ import annotations

import operator
from collections.abc import Iterator

import numpy as np
import numpy.typing as npt
from cachetools import LRUCache

from tinyinfer.errors import DeviceError, InputError, LimitError
from tinyinfer.gpu import DeviceBuffer, GPUContext, Program, Resource, activity, device_of
from tinyinfer.gpu.program import Extents
from tinyinfer.ir.types import FLOAT32, INT32, Array, DType, as_array, convert
from tinyinfer.kernels import distance as kernels
from tinyinfer.plan import Plan

_STORED_AS_GIVEN = tuple(map(np.dtype, ("uint8", "uint16", "uint32", "int32", "float32")))
_MAX_WORKING_BYTES = 256 << 20  # a larger batch goes in slices
_MAX_PROGRAMS = 4


class DistanceTable(Resource):
    """Sums of squared differences between samples and each row of a table. Threads may share it.

    Args:
        ctx: The GPU that holds the table.
        rows: An array [rows, length] of uint8, uint16, uint32, int32 or float32. Other floats become
            float32, and other integers become int32 or uint32 if they fit.
    """

    def __init__(self, ctx: GPUContext, rows: npt.ArrayLike) -> None:
        self._context, self._device = ctx, device_of(ctx)
        table = as_array(rows, "the table")
        if table.ndim != 2 or not table.size:
            raise InputError(f"the table must be [rows, length] and not empty; it is {list(table.shape)}")
        dtype, (count, length) = _storage_type(table), table.shape
        row_bytes = kernels.vectors_in(length, dtype) * kernels.VECTOR_BYTES
        step = self._device.target.max_binding_bytes // row_bytes
        if not step:
            raise LimitError(f"one row takes {row_bytes:,} bytes, more than this device binds at once")
        parts = [table[first : first + step] for first in range(0, count, step)]
        self._shape = kernels.TableShape(dtype, length, tuple(map(len, parts)))
        extremes = self._checked(np.stack([table.min(axis=0), table.max(axis=0)]), "the table")
        self._extremes = extremes.astype(np.int64 if dtype != FLOAT32 else FLOAT32)  # of each column
        self._programs: LRUCache[object, tuple[Program, Extents]] = LRUCache(_MAX_PROGRAMS)
        self._parts: dict[str, DeviceBuffer] = {}
        with self._device as device:
            for number, part in enumerate(parts):
                self._parts[str(number)] = device.store(self._padded(part))
                device.sync()  # until then the driver holds a second copy

    @property
    def shape(self) -> tuple[int, int]:
        return sum(self._shape.parts), self._shape.length

    @property
    def dtype(self) -> DType:
        """The type that the rows are stored in, and that samples must fit."""
        return self._shape.dtype

    def distances(self, samples: npt.ArrayLike) -> Array:
        """[length] gives [rows], and [n, length] gives [n, rows]. They are exact uint64 for integers.

        Raises:
            InputError: Among other faults, the values are so far apart that a sum could exceed 64 bits.
        """
        batch = self._checked_samples(samples)
        blocks = list(self._search(batch, None))
        distances = (
            blocks[0][0]
            if len(blocks) == len(self._parts) == 1
            else np.block(blocks or np.empty((0, self.shape[0]), self._shape.distance_type))
        )
        return distances.reshape(*batch.shape[:-1], self.shape[0])

    def nearest(self, samples: npt.ArrayLike, k: int = 1) -> tuple[Array, Array]:
        """The indices and distances of the `k` nearest rows, each [k] or [n, k].

        The nearest comes first, and of equally near rows the one with the lower index.
        """
        if not isinstance(k, int | np.integer) or not 1 <= k <= self.shape[0]:
            raise InputError(f"k must be an integer from 1 to the table's {self.shape[0]:,} rows, not {k!r}")
        batch, k = self._checked_samples(samples), operator.index(k)
        blocks = [entries for (entries,) in self._search(batch, k)]
        entries = np.concatenate(blocks) if blocks else np.empty(0, np.uint32)
        entries = entries.reshape(*batch.shape[:-1], k, kernels.ENTRY_WORDS)
        distances = entries.view(self._shape.distance_type)[..., 0].copy()
        if np.isinf(distances).any():  # such rows all tie, so their order would be arbitrary
            raise InputError("a distance among the nearest overflows float32; scale the values down")
        return entries[..., 2].astype(np.int64), distances

    def destroy(self) -> None:
        """Free the table's memory."""
        self._parts, self._programs = {}, LRUCache(_MAX_PROGRAMS)

    def __repr__(self) -> str:
        return f"<DistanceTable {self.dtype}{list(self.shape)}{'' if self._parts else ', destroyed'}>"

    def _search(self, samples: Array, k: int | None) -> Iterator[list[Array]]:
        """The plan's outputs for each slice of the samples."""
        if not self._parts:
            raise DeviceError("the DistanceTable was destroyed")
        batch = samples.reshape(-1, self._shape.length)
        if not len(batch):
            return
        start, sums = activity.begin(), self._exact_sums(batch)
        step = 1 if len(batch) == 1 else self._samples_at_once(sums, k)
        for first in range(0, len(batch), step):
            some = self._padded(batch[first : first + step])
            with self._device:
                program, extents = self._program(len(some), sums, k)
                outputs = program.run(extents, {"samples": some})
            yield outputs
        if start:
            name = "DistanceTable.nearest" if k else "DistanceTable.distances"
            activity.report_operation(self._device.gpu, name, start, [samples, self])

    def _program(self, samples: int, sums: kernels.Sums, k: int | None) -> tuple[Program, Extents]:
        key = (samples, sums, k)
        if key not in self._programs:
            self._device.counts["plans"] += 1
            program = Program(self._device, self._plan(*key), self._parts)
            # Ctrl-C inside an update leaves an LRUCache's fields out of step, so it is taken out meanwhile.
            programs, self._programs = self._programs, LRUCache(_MAX_PROGRAMS)
            programs[key] = program, program.extents({})
            self._programs = programs
        return self._programs[key]

    def _plan(self, samples: int, sums: kernels.Sums, k: int | None) -> Plan:
        scan = kernels.scan_for(self._shape, samples, self._device.target)
        if k is None:
            return kernels.distances_plan(self._shape, samples, sums, scan)
        plan = kernels.nearest_plan(self._shape, samples, sums, scan, k)
        if max(_working_bytes(plan)) > self._device.target.max_binding_bytes:
            raise LimitError(f"k={k:,} needs more memory than this device binds at once; sort `distances`")
        return plan

    def _samples_at_once(self, sums: kernels.Sums, k: int | None) -> int:
        sizes = _working_bytes(self._plan(1, sums, k))
        count = min(_MAX_WORKING_BYTES // sum(sizes), self._device.target.max_binding_bytes // max(sizes))
        return count - count % kernels.SAMPLE_BLOCK or max(count, 1)

    def _exact_sums(self, batch: Array) -> kernels.Sums:
        if self.dtype == FLOAT32:
            return "float"
        lowest, highest = self._extremes
        gaps = np.maximum(batch.max(axis=0) - lowest, highest - batch.min(axis=0))
        if gaps.max() < 1 << 16:
            return "narrow" if gaps @ gaps < 1 << 32 else "carried"
        if int(gaps.max()) ** 2 * len(gaps) >= 1 << 64:  # the rough bound fails, so take the exact one
            squares = np.maximum(batch - lowest, highest - batch).astype(np.uint64) ** 2
            high, low = (squares >> 32).sum(axis=1), (squares & 0xFFFFFFFF).sum(axis=1)
            if (too_far := high + (low >> 32) >= 1 << 32).any():
                raise InputError(
                    f"sample {too_far.argmax()} is so far from the table's values that a sum of squares "
                    "could overflow 64 bits; scale the values down, or use float32"
                )
        return "wide"

    def _checked_samples(self, samples: npt.ArrayLike) -> Array:
        batch, length = as_array(samples, "the samples"), self._shape.length
        if batch.ndim not in (1, 2) or batch.shape[-1] != length:
            raise InputError(f"the samples must be [{length}] or [n, {length}], not {list(batch.shape)}")
        return self._checked(batch, "the samples")

    def _checked(self, values: Array, what: str) -> Array:
        if values.dtype.kind == "b" or (values.dtype.kind in "iu" and self.dtype == FLOAT32):
            values = values.astype(self.dtype)
        values = convert(values, self.dtype, what)
        if self.dtype == FLOAT32 and not np.isfinite(values).all():
            raise InputError(f"there is a NaN or an infinity in {what}")
        return values

    def _padded(self, rows: Array) -> Array:
        extra = self._shape.vectors * kernels.VECTOR_BYTES // self.dtype.itemsize - self._shape.length
        rows = rows.astype(self.dtype, copy=False)
        return np.pad(rows, ((0, 0), (0, extra))) if extra else rows


def _storage_type(table: Array) -> DType:
    if (native := table.dtype.newbyteorder("=")) in _STORED_AS_GIVEN:
        return native
    if table.dtype.kind not in "biuf":
        raise InputError(f"the table must hold integers or floats, not {table.dtype}")
    if table.dtype.kind in "iu":
        return INT32 if table.max() < 1 << 31 else np.dtype(np.uint32)
    return FLOAT32 if table.dtype.kind == "f" else np.dtype(np.uint8)


def _working_bytes(plan: Plan) -> list[int]:
    return [size for b in plan.buffers if b.role != "weight" for size in b.sizes if isinstance(size, int)]
