"""Language models' speed, start-up and memory, beside llama.cpp's speed on the same files.

The models have random weights in the shapes of Llama 3.2 1B and 3.1 8B, so nothing is downloaded. tinyinfer's
times include sampling, at temperature 0.8 with top-k 40, top-p 0.95 and min-p 0.05. The first of its backends
runs every case, and a second one the prompt. An ONNX model runs in fp32 on the first and in fp16 on the last.
Prints Markdown, a row at a time, and exits 1 if a contestant fails. Needs the `llm` and `dawn` extras.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.language import llama_cpp
from benchmarks.language.processes import ContestantError, records
from benchmarks.language.random_gguf import write_gguf
from benchmarks.language.random_onnx import write_onnx
from benchmarks.language.shapes import SHAPES, Workload
from tinyinfer.language.files import open_model

PEER, BACKENDS = "llama.cpp", ["wgpu", "dawn"]
TITLES = {
    "decode": "Decoding {tokens} tokens",
    "depth": "The same at depth {depth:,}",
    "batch": "Decoding {sequences} sequences, in all",
    "prompt": "A prompt of {prompt:,}",
    "start": "Process start to first token",
    "start-vocabulary": "The same with a vocabulary and a chat template",
    "memory": "Peak GPU memory at depth {depth:,}",
}
SPEEDS = {"decode", "depth", "batch", "prompt"}


class Table:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.has_failures = False
        self._arguments, self._folder, self._cases = arguments, folder, set(arguments.cases)
        self._work = Workload(*(getattr(arguments, name) for name in Workload._fields))
        self._backends = [name for name in arguments.contestants if name != PEER]
        print("| Model | Case | Contestant | Figure | Against |\n|---|---|---|--:|---|", flush=True)

    def add_gguf(self, model: str) -> None:
        path, peer = self._gguf(model, with_vocabulary=False), {}
        if PEER in self._arguments.contestants:
            with self._reporting(model, PEER):
                programs, timeout = self._arguments.llama_cpp, self._arguments.timeout
                for case, rate in llama_cpp.measure(programs, path, self._cases, self._work, timeout):
                    peer[case] = rate
                    self._row(model, case, PEER, f"{rate:,.1f} tokens/s")
        for backend, offered in zip(self._backends, [{*SPEEDS, "memory"}, {"prompt"}], strict=False):
            if cases := sorted(self._cases & offered):
                with self._reporting(model, backend):
                    for case, figure in self._run(backend, "language_model", str(path), cases, self._work):
                        if case == "memory":
                            self._row(model, case, backend, *self._memory(path, figure))
                        else:
                            ratio = f"{figure / peer[case]:.2f}x {PEER}" if case in peer else ""
                            self._row(model, case, backend, f"{figure:,.1f} tokens/s", ratio)
        for case, as_chat in {"start": False, "start-vocabulary": True}.items():
            if case in self._cases and self._backends:
                with self._reporting(model, self._backends[0]):
                    first, second = (self._start_seconds(model, as_chat) for _ in range(2))
                    self._row(
                        model, case, self._backends[0], f"{second:.2f} s", f"{first:.2f} s the time before"
                    )

    def add_onnx(self, model: str) -> None:
        size, cases = model.removeprefix("onnx-"), sorted(self._cases & SPEEDS - {"batch"})
        for precision in self._arguments.precisions if cases and self._backends else ():
            dtype, backend = (np.float16, -1) if precision == "fp16" else (np.float32, 0)
            write = partial(write_onnx, shape=SHAPES[size], dtype=np.dtype(dtype))
            path, name = self._written(f"{size}-{precision}.onnx", write), self._backends[backend]
            with self._reporting(model, name):
                for case, rate in self._run(
                    name, "onnx_model", str(path), size, precision, cases, self._work
                ):
                    self._row(model, case, f"{name}, {precision}", f"{rate:,.1f} tokens/s")

    def _gguf(self, model: str, with_vocabulary: bool) -> Path:
        if model not in SHAPES:
            return Path(model)
        write = partial(write_gguf, shape=SHAPES[model], with_vocabulary=with_vocabulary)
        return self._written(f"{model}{'-vocabulary' * with_vocabulary}.gguf", write)

    def _written(self, name: str, write: Callable[[Path], None]) -> Path:
        path = self._folder / name
        if not path.exists():
            write(unfinished := path.with_suffix(".unfinished"))
            unfinished.rename(path)
        return path

    def _run(self, backend: str, function: str, *arguments: object) -> Iterator[tuple[str, float]]:
        command = [sys.executable, "-m", "benchmarks.language.runs", function, json.dumps(arguments)]
        for record in records(command, self._arguments.timeout, TINYINFER_BACKEND=backend):
            yield record["case"], record["figure"]

    def _start_seconds(self, model: str, as_chat: bool) -> float:
        path, began = self._gguf(model, as_chat), time.perf_counter()
        (arrival,) = (
            time.perf_counter() for _ in self._run(self._backends[0], "first_token", str(path), as_chat)
        )
        return arrival - began

    def _memory(self, path: Path, peak: float) -> tuple[str, str]:
        config = open_model(path).checkpoint.config
        cache = self._work.context * config.layers * config.kv_heads * config.head_size * 2 * 2
        share = peak / (path.stat().st_size + cache)
        return f"{peak / 1e6:,.1f} MB", f"{share:.2f}x the file and {cache / 1e6:,.0f} MB of float16 cache"

    def _row(self, model: str, case: str, contestant: str, figure: str, against: str = "") -> None:
        title = TITLES.get(case, "").format(**self._work._asdict())
        print(f"| {Path(model).name} | {title} | {contestant} | {figure} | {against} |", flush=True)

    @contextmanager
    def _reporting(self, model: str, contestant: str) -> Iterator[None]:
        """One contestant's failure must not lose the others' figures."""
        try:
            yield
        except (ContestantError, OSError) as error:
            self.has_failures = True
            self._row(model, "", contestant, "failed")
            print(error, file=sys.stderr, flush=True)


def main(words: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.language_models", description=__doc__)
    onnx_models = [f"onnx-{size}" for size in SHAPES]
    parser.add_argument(
        "--models",
        nargs="+",
        default=["1b", "8b", "onnx-1b"],
        help=f"GGUF files, or any of {', '.join([*SHAPES, *onnx_models])} (default: 1b 8b onnx-1b)",
    )
    parser.add_argument("--cases", nargs="+", choices=TITLES, default=list(TITLES))
    parser.add_argument("--contestants", nargs="+", choices=[PEER, *BACKENDS], default=[PEER, *BACKENDS])
    parser.add_argument("--precisions", nargs="+", choices=["fp32", "fp16"], default=["fp32", "fp16"])
    parser.add_argument("--llama-cpp", type=Path, help="the folder of llama-bench and llama-batched-bench")
    parser.add_argument("--folder", type=Path, help="keeps the random models for the next run")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each process (default: 120)")
    for name, default in Workload()._asdict().items():
        parser.add_argument(
            f"--{name.replace('_', '-')}", type=int, default=default, help=f"(default: {default})"
        )
    arguments = parser.parse_args(words)
    if PEER in arguments.contestants and not arguments.llama_cpp:
        parser.error(f"give --llama-cpp, or leave {PEER} out of --contestants")
    for model in arguments.models:
        if model not in [*SHAPES, *onnx_models] and not Path(model).is_file():
            parser.error(f"{model} is neither a file nor one of the random models")

    with tempfile.TemporaryDirectory() as temporary:
        (folder := arguments.folder or Path(temporary)).mkdir(parents=True, exist_ok=True)
        table = Table(arguments, folder)
        for model in arguments.models:
            (table.add_onnx if model in onnx_models else table.add_gguf)(model)
    return int(table.has_failures)


if __name__ == "__main__":
    sys.exit(main())
