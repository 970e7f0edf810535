"""The public profile: a `with` block that records, and then a table or a trace file."""

from __future__ import annotations

import gzip
import json
import os
import re
import socket
import time
import warnings
from collections import Counter
from pathlib import Path
from typing import Self

from tinyinfer import storage
from tinyinfer.errors import DeviceError, InputError, TinyInferError, TinyInferWarning
from tinyinfer.gpu import GPUContext, activity, device_of
from tinyinfer.gpu.device import open_devices
from tinyinfer.measurement.benchmark import prepare_measuring
from tinyinfer.measurement.profiler.ceilings import ceilings_of
from tinyinfer.measurement.profiler.recording import KernelRun, Recording, Submitted
from tinyinfer.measurement.profiler.summary import KernelTotal, as_text, kernel_totals
from tinyinfer.measurement.profiler.trace_document import trace_document, uses_matrix_units


class Profile:
    """Get one from `profile`. It records all threads while its `with` block runs."""

    def __init__(self, gpu: activity.Gpu | None) -> None:
        self._gpu = gpu
        self._recording: Recording | None = None

    def step(self) -> None:
        """End one step, such as a request or a batch, and begin the next."""
        if (recording := self._started()).end is not None:
            raise TinyInferError("the profile has ended: call step inside its `with` block")
        recording.step_ends.append(time.perf_counter_ns())

    def table(self, limit: int | None = 20) -> str:
        """The kernels that took longest, as text."""
        return as_text(totals_of(self), limit)

    def export(self, logdir: str | os.PathLike[str], worker: str | None = None) -> Path:
        """Write `<worker>.<nanoseconds>.pt.trace.json.gz` in the folder `logdir`, and return its path.

        The worker is by default the host's name and the process id. The first export on an adapter also
        measures its ceilings, which takes a second or two.
        """
        if storage.is_url(os.fspath(logdir)):
            raise InputError("logdir must be a local folder; copy the trace to a store afterwards")
        if worker is not None and not re.fullmatch(r"\w[\w.-]*", worker):
            raise InputError(f"a worker's name has only letters, digits, '_', '-' and '.', unlike {worker!r}")
        trace = self._trace()
        name = f"{worker or f'{socket.gethostname()}_{os.getpid()}'}.{time.time_ns()}.pt.trace.json.gz"
        path = Path(logdir).expanduser() / name
        with storage.atomic_write(path) as file:
            file.write(gzip.compress(trace, compresslevel=3))
        return path

    def _trace(self) -> bytes:
        recording = self._started()
        kernels, end = recording.kernel_runs(), recording.end or time.perf_counter_ns()
        document = trace_document(recording, end, kernels, _ceilings(kernels))
        return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")

    def __enter__(self) -> Self:
        if self._recording is not None:
            raise TinyInferError("a profile records once: call tinyinfer.profile again")
        prepare_measuring(self._gpu)
        held = {device.gpu: device.stats().bytes_in_use for device in open_devices(self._gpu)}
        self._recording = Recording(self._gpu, held)
        activity.listen(self._recording)
        return self

    def __exit__(self, *exception: object) -> None:
        activity.stop_listening(recording := self._started())
        recording.end = time.perf_counter_ns()
        submitted = (record.event for record in recording.records if isinstance(record.event, Submitted))
        if any(event.launches and not event.timing for event in submitted):
            message = "the GPUContext has no timestamp queries, so the profile lacks its kernels"
            warnings.warn(message, TinyInferWarning, stacklevel=2)

    def _started(self) -> Recording:
        if self._recording is None:
            raise TinyInferError("the profile has not started: use `with tinyinfer.profile() as prof:`")
        return self._recording


def profile(ctx: GPUContext | None = None) -> Profile:
    """For a `with` block that records the work on `ctx`, or by default on every context."""
    return Profile(None if ctx is None else device_of(ctx).gpu)


def totals_of(profile: Profile) -> list[KernelTotal]:
    return kernel_totals(profile._started().kernel_runs())


def _ceilings(kernels: list[KernelRun]) -> dict[str, float] | None:
    """Of the GPU that ran the most kernels; with matrix units if any kernel used them."""
    counts = Counter(run.submission.gpu for run in kernels)
    if not (gpu := max(counts, key=counts.__getitem__, default=None)):
        return None
    try:
        return ceilings_of(gpu, any(uses_matrix_units(run) for run in kernels if run.submission.gpu is gpu))
    except DeviceError as error:
        warnings.warn(f"the trace lacks the device's ceilings: {error}", TinyInferWarning, stacklevel=3)
        return None
