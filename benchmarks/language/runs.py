"""tinyinfer's figures, through its public interface. Each function runs in a new process."""

import json
import statistics
import sys
import time
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

import tinyinfer as ti
from benchmarks.language.shapes import SHAPES, Workload

SAMPLING: dict[str, Any] = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05}
_PROMPT_RUNS = 3  # times as many as of decoding, since a prompt takes milliseconds

Figures = Iterator[tuple[str, float]]


def first_token(path: str, as_chat: bool) -> Figures:
    """The caller times this from the start of the process."""
    prompt = [{"role": "user", "content": "Why is the sky blue?"}] if as_chat else list(range(1, 17))
    with ti.LanguageModel(path) as model:
        yield "tokens", len(model.generate(prompt, 1, **SAMPLING).tokens)


def language_model(path: str, cases: Collection[str], workload: list[int]) -> Figures:
    work, random = Workload(*workload), np.random.default_rng(0)
    with ti.GPUContext() as ctx, ti.LanguageModel(path, ctx, context_length=work.context) as model:

        def new_prompt(length: int) -> list[int]:
            return list(random.integers(model.vocabulary_size, size=length).tolist())

        def decode(*prompts: list[int]) -> float:
            replies = model.generate_batch(prompts, work.tokens + 1, **SAMPLING)
            began = min(reply.first_token_seconds for reply in replies)
            ended = max(reply.first_token_seconds + reply.decoding_seconds for reply in replies)
            return sum(len(reply.tokens) - 1 for reply in replies) / (ended - began)

        def read() -> float:
            prompt, began = new_prompt(work.prompt), time.perf_counter()
            reply = model.generate(prompt, 1, **SAMPLING)
            return (work.prompt - reply.cached_tokens) / (time.perf_counter() - began)

        deep = new_prompt(work.depth)
        if "memory" in cases:  # first, while the cache holds just this one context
            decode(deep)
            yield "memory", ctx.stats.peak_bytes
        tests = {
            "decode": lambda: decode(new_prompt(1)),
            "depth": lambda: decode(deep),
            "batch": lambda: decode(*(new_prompt(1) for _ in range(work.sequences))),
            "prompt": read,
        }
        yield from _medians(tests, cases, work)


def onnx_model(path: str, size: str, precision: Any, cases: Collection[str], workload: list[int]) -> Figures:
    """Greedy, on the host. The cache has a fixed size, and the mask's length says where a run writes."""
    from benchmarks.language.random_onnx import cache_names

    shape, work, random = SHAPES[size], Workload(*workload), np.random.default_rng(0)
    state, dtype = cache_names(shape), np.float16 if precision == "fp16" else np.float32
    with ti.GPUContext() as ctx, ti.InferenceEngine(ctx, precision=precision) as engine:
        engine.load_model(path, state=state)
        empty = np.zeros((1, shape.kv_heads, work.context, shape.head_size), dtype)
        engine.reset_state(dict.fromkeys(state, empty))

        def next_token(tokens: Any, position: int) -> int:
            mask = np.ones((1, position + len(tokens)), np.int64)
            feeds = {"input_ids": np.array([tokens], np.int64), "attention_mask": mask}
            return int(engine.run(feeds)["logits"].astype(np.float32, copy=False).argmax())

        def read(position: int = 0) -> float:
            prompt, began = random.integers(shape.vocabulary, size=work.prompt), time.perf_counter()
            next_token(prompt, position)
            return work.prompt / (time.perf_counter() - began)

        def decode(depth: int) -> float:
            token, began = 1, time.perf_counter()
            for position in range(depth, depth + work.tokens):
                token = next_token([token], position)
            return work.tokens / (time.perf_counter() - began)

        if "depth" in cases:
            for position in range(0, work.depth - work.prompt + 1, work.prompt):
                read(position)
        tests = {"decode": lambda: decode(0), "depth": lambda: decode(work.depth), "prompt": read}
        yield from _medians(tests, cases, work)


def _medians(tests: dict[str, Any], cases: Collection[str], work: Workload) -> Figures:
    for case, test in tests.items():
        if case in cases:
            test()  # compiles
            warm = time.perf_counter() + work.warm_up_ms / 1e3
            while time.perf_counter() < warm:
                test()
            runs = work.runs * (_PROMPT_RUNS if case == "prompt" else 1)
            yield case, statistics.median(test() for _ in range(runs))


if __name__ == "__main__":
    function: Callable[..., Figures] = globals()[sys.argv[1]]
    for case, figure in function(*json.loads(sys.argv[2])):
        print(json.dumps({"case": case, "figure": figure}), flush=True)
