"""The same workers as actors of Ray Data, which does all the scheduling, and reruns what a dead one had."""

from __future__ import annotations

import hashlib
import logging
import math
import os
import pickle
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest import mock

from filelock import BaseFileLock, FileLock, Timeout

from tinyinfer.batch.job import InputFile, Job, Outcomes, digest_of, in_groups
from tinyinfer.batch.worker import Worker
from tinyinfer.errors import ModelError, TinyInferError
from tinyinfer.gpu import list_adapters
from tinyinfer.gpu.adapters import AdapterInfo

_BATCHES_IN_A_TASK = 8  # enough for decoding to get ahead, and little to redo


def require_ray() -> None:
    if find_spec("ray") is None or find_spec("pyarrow") is None:
        raise TinyInferError("--ray needs the ray extra: pip install 'tinyinfer[ray]'")


def outcomes_on_ray(job: Job, files: Iterable[InputFile], address: str, workers: int | None) -> Outcomes:
    """One for each file, in any order."""
    if address == "local":
        workers = workers or max(1, len(peer_adapters(list_adapters())) if job.device != "cpu" else 0)
    # Ray prints its notices, such as a worker's death, where our results go.
    with redirect_stdout(sys.stderr), _connected(address, workers or 1) as ray:
        workers, resources = _actors(ray.nodes(), workers, wants_gpu=job.device != "cpu")
        tasks = [
            {"files": pickle.dumps(group)} for group in in_groups(files, job.batch_size * _BATCHES_IN_A_TASK)
        ]
        results = ray.data.from_items(tasks, override_num_blocks=len(tasks)).flat_map(
            Actor,
            fn_constructor_args=(job,),
            compute=ray.data.ActorPoolStrategy(size=min(workers, len(tasks))),
            **resources,
        )
        try:
            for row in results.iter_rows():
                answer = pickle.loads(row["answer"])
                if isinstance(answer, TinyInferError):
                    raise answer
                yield answer
        except ray.exceptions.RayError as error:
            raise TinyInferError(f"Ray failed: {str(error).strip().splitlines()[-1]}") from error


class Actor:
    """Holds one engine. Its errors travel as values, so that they reach the user as they were worded."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._worker: Worker | None = None

    def __call__(self, task: dict[str, bytes]) -> Iterator[dict[str, bytes]]:
        """A row for each outcome, so that Ray can pass large ones on before the task is done."""
        try:
            self._worker = self._worker or self._start()
            for outcome in self._worker.outcomes(pickle.loads(task["files"])):
                yield {"answer": pickle.dumps(outcome)}
        except TinyInferError as error:
            yield {"answer": pickle.dumps(TinyInferError(f"on a Ray worker: {error}"))}

    def _start(self) -> Worker:
        job = self._job
        if digest_of(job.model) != job.model_digest:
            raise ModelError("the model differs from the one that the job started with")
        chosen = job.adapter or os.environ.get("TINYINFER_ADAPTER")
        if chosen or job.device == "cpu" or not (adapters := peer_adapters(list_adapters())):
            return Worker(job, job.adapter)
        seat, self._seat_lock = take_seat(job)
        return Worker(job, adapters[seat % len(adapters)])


def peer_adapters(adapters: Sequence[AdapterInfo]) -> list[int]:
    """The indices of the adapters as good as the best. Another backend would list the same GPUs again."""
    kinds = [(adapter.type, adapter.backend) for adapter in adapters]
    return [index for index, kind in enumerate(kinds) if kind == kinds[0]]


def take_seat(job: Job) -> tuple[int, BaseFileLock]:
    """The lowest number that no living actor of the job has on this machine, and the lock that holds it.

    Ray tells actors apart by CUDA_VISIBLE_DEVICES, which WebGPU does not read.
    """
    key = hashlib.sha256(repr(job).encode(errors="replace")).hexdigest()[:16]
    seat = 0
    while True:
        lock = FileLock(Path(tempfile.gettempdir(), f"tinyinfer-{key}-{seat}.lock"), thread_local=False)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            seat += 1
        else:
            return seat, lock


def _actors(nodes: list[dict[str, Any]], workers: int | None, wants_gpu: bool) -> tuple[int, dict[str, Any]]:
    """How many, and what each asks of Ray: by default one for each GPU, or else for each node."""
    offers = [node["Resources"] for node in nodes if node["Alive"]]
    cpus, gpus = (int(sum(offer.get(kind, 0) for offer in offers)) for kind in ("CPU", "GPU"))
    gpus *= wants_gpu
    workers = workers or gpus or max(1, sum("CPU" in offer for offer in offers))
    if 0 < cpus < workers:
        raise TinyInferError(
            f"{workers} workers need a CPU each, and the cluster has {cpus}: lower --workers"
        )
    share = 1 / math.ceil(workers / gpus) if gpus else 0
    return workers, {"num_cpus": 1, "num_gpus": share}


@contextmanager
def without_reporting() -> Iterator[None]:
    """For starting a Ray that listens and talks on loopback only. Enter it before Ray is imported."""
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    # Even with the dashboard and the statistics off, Ray starts the dashboard's process, and that asks
    # three clouds' metadata services where it is. No setting stops it.
    with mock.patch("ray._private.node.Node.start_api_server"):
        yield


@contextmanager
def _connected(address: str, workers: int) -> Iterator[Any]:
    quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address == "local":
        with without_reporting():
            import ray

            ray.init("local", num_cpus=max(workers, os.cpu_count() or 1), include_dashboard=False, **quiet)
    else:
        import ray

        try:
            ray.init(address, **quiet)
        except (ConnectionError, ValueError) as error:
            raise TinyInferError(f"cannot reach Ray at {address}: {error}") from error
    try:
        import ray.data

        logging.getLogger("ray.data").setLevel(logging.ERROR)
        settings = ray.data.DataContext.get_current()
        settings.enable_progress_bars = settings.print_on_execution_start = False
        yield ray
    finally:
        ray.shutdown()
