"""Greedy generation with distilgpt2's architecture, in tokens per second, beside ONNX Runtime's WebGPU.

The weights are random but seeded, so nothing is downloaded. Those on the GPU keep the key-value cache there,
and must choose the tokens that ONNX Runtime's CPU provider does. Prints Markdown, and exits 1 if one fails.
Needs the `benchmarks` extra.
"""

import argparse
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import gpt2
from benchmarks.contenders import OrtWebGpu, TinyInfer

PROMPT = [464, 2068, 7586, 21831, 18045, 625, 262, 16931]


class Runtime(NamedTuple):
    description: str
    step: gpt2.Step
    empty_cache: Sequence[Any]


class Outcome(NamedTuple):
    description: str
    tokens: list[int]
    first_s: float  # loading, and one generation
    tokens_per_s: float


def step_of(engine: Any) -> gpt2.Step:
    def step(feeds: Mapping[str, Any]) -> tuple[np.ndarray, Sequence[Any]]:
        logits, *cache = engine.run(feeds).values()
        return logits.download(), cache

    return step


def tinyinfer_on_gpu(path: Path) -> Runtime:
    import tinyinfer

    contender = TinyInfer("fp32")
    engine = tinyinfer.InferenceEngine(contender.context).load_model(path)
    cache = [tinyinfer.Tensor.from_array(contender.context, x) for x in gpt2.empty_cache()]
    return Runtime(contender.describe(), step_of(engine), cache)


def tinyinfer_with_state(path: Path) -> Runtime:
    import tinyinfer

    contender, state = TinyInfer("fp32"), dict(zip(gpt2.PAST, gpt2.PRESENT, strict=True))
    engine = tinyinfer.InferenceEngine(contender.context).load_model(path, state=state)

    def step(feeds: Mapping[str, Any]) -> tuple[np.ndarray, Sequence[Any]]:
        if feeds[gpt2.PAST[0]] is not None:  # the empty cache, which begins a sequence
            engine.reset_state()
        return engine.run({name: x for name, x in feeds.items() if name not in state})["logits"], [
            None
        ] * len(state)

    return Runtime(contender.describe(), step, gpt2.empty_cache())


def ort_on_gpu(path: Path) -> Runtime:
    """Without graph capture, which needs shapes that never change."""
    from onnxruntime import OrtValue

    contender = OrtWebGpu("fp32")
    session = contender.session(path)

    def step(feeds: Mapping[str, Any]) -> tuple[np.ndarray, Sequence[Any]]:
        binding = session.io_binding()
        for name, x in feeds.items():
            binding.bind_ortvalue_input(
                name, x if isinstance(x, OrtValue) else OrtValue.ortvalue_from_numpy(x)
            )
        binding.bind_output("logits")
        for name in gpt2.PRESENT:
            binding.bind_output(name, "webgpu")
        session.run_with_iobinding(binding)
        logits, *cache = binding.get_outputs()
        return logits.numpy(), cache

    return Runtime(contender.describe(), step, gpt2.empty_cache())


def ort_on_cpu(path: Path) -> Runtime:
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])

    def step(feeds: Mapping[str, Any]) -> tuple[np.ndarray, Sequence[Any]]:
        logits, *cache = session.run(None, feeds)
        return logits, cache

    return Runtime(f"onnxruntime {onnxruntime.__version__}", step, gpt2.empty_cache())


RUNTIMES = {
    "ONNX Runtime CPU": ort_on_cpu,
    "tinyinfer, with state": tinyinfer_with_state,
    "tinyinfer, with Tensors": tinyinfer_on_gpu,
    "ONNX Runtime WebGPU": ort_on_gpu,
}


def build_model(path: Path) -> None:
    import torch
    import transformers

    torch.manual_seed(0)
    # With the usual, smaller weights, the model repeats a few tokens, as a wrong result would too.
    config = transformers.GPT2Config(n_layer=gpt2.LAYERS, initializer_range=0.08, attn_implementation="eager")
    gpt2.export(transformers.GPT2LMHeadModel(config), path, dynamo=False)


def measure(load: Callable[[Path], Runtime], path: Path, count: int, runs: int) -> Outcome:
    start = time.perf_counter()
    description, step, cache = load(path)
    gpt2.generate(step, PROMPT[::-1], count, cache)  # another prompt exposes a replay that ignores its input
    first_s, seconds = time.perf_counter() - start, []
    for _ in range(runs):
        start = time.perf_counter()
        tokens = gpt2.generate(step, PROMPT, count, cache)
        seconds.append(time.perf_counter() - start)
    return Outcome(description, tokens, first_s, count / statistics.median(seconds))


def in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Two WebGPU implementations may clash in one process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.generation", description=__doc__)
    parser.add_argument("--tokens", type=int, default=30, help="to generate in each run (default: 30)")
    parser.add_argument("--runs", type=int, default=3, help="of which the median counts (default: 3)")
    arguments = parser.parse_args()

    print("| Runtime | Tokens/s | Load and first generation, s | Tokens | On |\n|---|---|---|---|---|")
    expected, failures = None, 0
    with tempfile.TemporaryDirectory() as folder:
        in_own_process(build_model, path := Path(folder, "gpt2.onnx"))
        for title, load in RUNTIMES.items():
            try:
                found = in_own_process(measure, load, path, arguments.tokens, arguments.runs)
            except Exception as error:  # one runtime's failure must not lose the others' figures
                failures += 1
                print(f"| {title} | | | failed | {' '.join(str(error).split())[:200]} |", flush=True)
                continue
            verdict = (
                "the reference" if load is ort_on_cpu else "the same" if found.tokens == expected else "wrong"
            )
            expected = found.tokens if load is ort_on_cpu else expected
            failures += verdict == "wrong"
            figures = f"{found.tokens_per_s:.1f} | {found.first_s:.1f}"
            print(f"| {title} | {figures} | {verdict} | {found.description} |", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
