"""Turns files into outcomes on one engine. Threads read and decode the next batches while this one runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

from tinyinfer.batch.job import InputFile, Job, Outcome, Outcomes
from tinyinfer.batch.prefetching import prefetched
from tinyinfer.batch.stacking import Stacker
from tinyinfer.batch.stamps import stamp_of
from tinyinfer.engine import InferenceEngine
from tinyinfer.errors import InputError, StorageError
from tinyinfer.gpu import GPUContext
from tinyinfer.inputs.files import Feeds, feeds_in
from tinyinfer.storage import read_file

_BATCHES_AHEAD = 2
_MAX_BYTES_AHEAD, _MAX_BATCH_BYTES = 128 << 20, 64 << 20  # of decoded inputs


class _Decoded(NamedTuple):
    file: InputFile
    stamp: str
    feeds: Feeds


class Worker:
    def __init__(self, job: Job, adapter: int | str | None) -> None:
        context = None if adapter is None else GPUContext(adapter)
        engine = InferenceEngine(context, job.precision, job.device, keep_fp32=job.keep_fp32)
        self._job, self._inputs = job, engine.load_model(job.model).inputs
        self._stacker = Stacker(engine)

    def outcomes(self, files: Iterable[InputFile]) -> Outcomes:
        """One for each file."""
        size, batch, batch_bytes = self._job.batch_size, [], 0
        ahead = prefetched(self._decode, files, self._job.threads, _BATCHES_AHEAD * size, _MAX_BYTES_AHEAD)
        with closing(ahead):
            for item, item_bytes in ahead:
                if isinstance(item, Outcome):
                    yield item
                    continue
                batch.append(item)
                batch_bytes += item_bytes
                if len(batch) == size or batch_bytes >= _MAX_BATCH_BYTES:
                    yield from self._run(batch)
                    batch, batch_bytes = [], 0
            yield from self._run(batch)

    def _decode(self, file: InputFile) -> tuple[_Decoded | Outcome, int]:
        """The file's arrays, or its failure; and their size in bytes."""
        try:
            data = read_file(file.location)
            feeds = feeds_in(data, file.name, self._inputs, self._job.reading, lambda step: None)
        except (InputError, StorageError) as error:
            return Outcome(file.name, error=str(error)), 0
        except MemoryError:
            return Outcome(file.name, error=f"{file.name} does not fit in memory"), 0
        return _Decoded(file, stamp_of(file, data), feeds), sum(array.nbytes for array in feeds.values())

    def _run(self, batch: list[_Decoded]) -> Iterator[Outcome]:
        for index, result in self._stacker.run([item.feeds for item in batch]):
            file, stamp, feeds = batch[index]
            if isinstance(result, Exception):
                yield Outcome(file.name, error=str(result))
            else:
                yield Outcome(file.name, stamp, result, feeds.lines)
