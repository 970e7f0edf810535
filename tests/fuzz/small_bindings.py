"""Runs random graphs and the operators' cases with bindings that are smaller than their values.

`python -m tests.fuzz.small_bindings COUNT` tries that many graphs and every case on the GPU, and prints the
share that could be cut. With `--numpy`, it evaluates the cut graphs on NumPy, which is far quicker.
"""

import sys
import traceback
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np

import tinyinfer as ti
from tests.frontend.onnx.test_operators import CASES
from tests.fuzz.graphs import random_model
from tests.kernels.harness import assert_close
from tinyinfer import compiler
from tinyinfer.compiler.fusion import fuse
from tinyinfer.frontend import read_model
from tinyinfer.gpu import device_of
from tinyinfer.ir.evaluate import evaluate
from tinyinfer.plan import Target
from tinyinfer.runtime import Specializer, checked_feeds
from tinyinfer.runtime.verdicts import vet


@contextmanager
def binding_at_most(context, limit):
    vet(device := device_of(context))
    with mock.patch.object(device, "target", replace(device.target, max_binding_bytes=limit)):
        yield


def compare(model, feeds, context=None):
    """Under a limit of half its largest value. Says "cut", "refused", or "small" if that is too low."""
    read = read_model(model)
    feeds = checked_feeds(read, feeds, None)
    lowered = Specializer.of(read, symbolic=False).lower(feeds)
    graph = lowered.graph
    for rewrite in compiler.restructuring_passes(compiler.CompileOptions()):
        graph = rewrite(graph)
    stored = [
        *graph.inputs.values(),
        *(group.root for group in fuse(graph, compiler.CompileOptions()).groups),
    ]
    limit = max([0, *(x.size * x.dtype.itemsize for x in stored)]) // 64 * 32
    if limit < 128 or (lowered.graph_break and not context):
        return "small"
    expected = ti.InferenceEngine(device="cpu").load_model(model).run(feeds)
    try:
        if context:
            with binding_at_most(context, limit):
                results = ti.InferenceEngine(context).load_model(model).run(feeds)
        else:
            results = on_numpy(lowered.graph, feeds, limit)
    except ti.LimitError:
        return "refused"
    assert list(results) == list(expected)
    for name, wanted in expected.items():
        assert_close(results[name].astype(wanted.dtype), wanted, 2e-4, name)
    return "cut"


def on_numpy(graph, feeds, limit):
    with mock.patch.object(compiler, "assemble", wraps=compiler.assemble) as assemble:
        plan = compiler.compile_graph(graph, compiler.CompileOptions(Target(limit))).plan
    assert all(max(buffer.sizes) <= limit for buffer in plan.buffers)
    fused = assemble.call_args.args[0]
    feeds = feeds | {name: part.of(feeds[part.whole]) for name, part in plan.input_parts.items()}
    values = evaluate([*fused.outputs.values()], {x: feeds[name] for name, x in fused.inputs.items()})
    results = {}
    for name, value in zip(fused.outputs, values, strict=True):
        if part := plan.output_parts.get(name):
            part.of(results.setdefault(part.whole, np.zeros(part.shape, value.dtype)))[...] = value
        else:
            results[name] = value
    return results


def random_case(seed):
    model, feeds = random_model(seed)
    return model, feeds(5 + seed % 7)


def main(count, context):
    families = {
        "graphs": ((f"seed {seed}", *random_case(seed)) for seed in range(count)),
        "operators": ((f"{case.operator} {n}", case.model, case.feeds) for n, case in enumerate(CASES)),
    }
    total = Counter()
    for family, cases in families.items():
        outcomes = Counter()
        for name, model, feeds in cases:
            try:
                outcome = compare(model, feeds, context)
            except Exception:
                outcome = "wrong"
                print(traceback.format_exc(-3))
            outcomes[outcome] += 1
            if outcome in ("wrong", "refused"):
                print(name, outcome, flush=True)
        print(family, dict(outcomes), flush=True)
        total += outcomes
    return int("wrong" in total)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), None if "--numpy" in sys.argv else ti.GPUContext(portable=True)))
