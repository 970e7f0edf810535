"""Times a contender's way to its first result, in a first process with empty caches and in a second one."""

import multiprocessing
import os
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from benchmarks.cases import Precision
from benchmarks.contenders import CONTENDERS, OnnxContender
from benchmarks.models import INPUT, OUTPUT, Workload
from benchmarks.results import Entry, Failure, StartUp

_CACHES = ("XDG_CACHE_HOME", "__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR", "TINYINFER_CACHE_DIR")


def start_up(entry: Entry, workload: Workload, timeout_s: float) -> StartUp | Failure:
    import onnx.parser

    spawn, found = multiprocessing.get_context("spawn"), StartUp([], [])
    with tempfile.TemporaryDirectory() as folder:
        graph = f"g (float[4] {INPUT}) => (float[4] {OUTPUT}) {{ {OUTPUT} = Relu({INPUT}) }}"
        tiny = Path(folder, "tiny.onnx")
        onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> {graph}'), tiny)
        for _ in range(2):
            receiver, sender = spawn.Pipe(duplex=False)
            arguments = (sender, CONTENDERS[entry.contender], entry.precision, workload, tiny)
            process = spawn.Process(target=_run, args=arguments)
            process.start()
            process.join(timeout_s)  # a driver may write its cache as the process ends
            process.kill()
            process.join()
            if not receiver.poll():
                return Failure(f"the process ended with exit code {process.exitcode} and no result")
            open_s, load_s = receiver.recv()
            found.open_s.append(open_s)
            found.load_s.append(load_s)
    return found


def _run(
    sender: Connection, kind: type[OnnxContender], precision: Precision, workload: Workload, tiny: Path
) -> None:
    os.environ.update(dict.fromkeys(_CACHES, str(tiny.parent)))
    x, start = workload.input, time.perf_counter()
    contender = kind(precision)
    # ONNX Runtime opens the GPU with its first model, so each contender has run one before the clock is read.
    with contender.open(tiny) as infer_tiny:
        infer_tiny(np.ones(4, np.float32))
        opened = time.perf_counter()
        with contender.open(contender.path_of(workload)) as infer:
            infer(x)
            sender.send((opened - start, time.perf_counter() - opened))
