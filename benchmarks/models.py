"""Each case as an ONNX file, with the output to expect.

Weights are random but seeded, so nothing is downloaded. torch and its model libraries are imported
only where a network is built, which keeps them out of the other contenders' processes.
"""

import logging
import multiprocessing
import os
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.cases import Case, Precision

DEFAULT_FOLDER = Path(tempfile.gettempdir()) / "tinyinfer-benchmark-models"
INPUT, OUTPUT = "x", "y"
_MAX_WORKERS = 12  # each takes up to 4 GB, and a container sees more cores than it may use


@dataclass(frozen=True)
class Workload:
    """A case and its files."""

    case: Case
    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / f"{self.case.name}.onnx"

    @property
    def fp16_path(self) -> Path:
        """The model converted to half precision, for runtimes that cannot do so themselves."""
        return self.folder / f"{self.case.name}-fp16.onnx"

    @property
    def reference_path(self) -> Path:
        return self.folder / f"{self.case.name}-reference.npy"

    @property
    def input(self) -> np.ndarray:
        return self.case.sample()

    @property
    def reference(self) -> np.ndarray:
        """What ONNX Runtime's CPU provider gives for `input`, in float32."""
        return np.load(self.reference_path)

    def is_ready(self, precision: Precision) -> bool:
        return self.reference_path.exists() and (precision == "fp32" or self.fp16_path.exists())


def prepare(
    case: Case, folder: Path = DEFAULT_FOLDER, precision: Precision = "fp32", threads: int = 4
) -> Workload:
    """The case's ONNX path, input and reference output, made unless `folder` already holds them."""
    workload = Workload(case, folder)
    folder.mkdir(parents=True, exist_ok=True)
    # The reference comes last and appears at once, so it vouches for the model before it.
    if not workload.reference_path.exists():
        _export(workload, threads)
        _write_reference(workload, threads)
    if not workload.is_ready(precision):
        _write_fp16_model(workload)
    return workload


@contextmanager
def preparing(cases: Sequence[Case], folder: Path, precision: Precision) -> Iterator[dict[Case, Future]]:
    """`prepare` for each case that needs it, in parallel processes, while the block runs."""
    missing = [case for case in cases if not Workload(case, folder).is_ready(precision)]
    workers = max(1, min(len(missing), (os.cpu_count() or 1) * 3 // 4, _MAX_WORKERS))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        yield {case: pool.submit(prepare, case, folder, precision, threads=2) for case in missing}


def prepare_all(cases: Sequence[Case], folder: Path, precision: Precision) -> list[Workload]:
    with preparing(cases, folder, precision) as jobs:
        for job in jobs.values():
            job.result()
    return [Workload(case, folder) for case in cases]


def _export(workload: Workload, threads: int) -> None:
    import torch

    from benchmarks.networks import build

    torch.set_num_threads(threads)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            build(workload.case.network),
            (torch.from_numpy(workload.input),),
            workload.path,
            input_names=[INPUT],
            output_names=[OUTPUT],
            opset_version=18,
            dynamo=workload.case.network != "lstm",  # the older exporter keeps it one operator
            external_data=False,
            verbose=False,
        )


def _write_reference(workload: Workload, threads: int) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(workload.path, options, providers=["CPUExecutionProvider"])
    (reference,) = session.run(None, {INPUT: workload.input})
    partial = workload.reference_path.with_suffix(".partial.npy")
    np.save(partial, reference)
    partial.replace(workload.reference_path)


def _write_fp16_model(workload: Workload) -> None:
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    with warnings.catch_warnings(action="ignore"):
        converted = OnnxModel(convert_float_to_float16(onnx.load(workload.path), keep_io_types=True))
    converted.topological_sort()  # the converter appends its casts after the nodes that use them
    partial = workload.fp16_path.with_suffix(".partial.onnx")
    onnx.save(converted.model, partial)
    partial.replace(workload.fp16_path)
