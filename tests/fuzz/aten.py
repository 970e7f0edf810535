"""Runs the samples with which PyTorch tests its operators and modules, and compares the results with eager's.

`python -m tests.fuzz.aten [NAME...]` needs `expecttest`. It prints a line for each operator and type.
"""

import argparse
import warnings
from collections import Counter
from fnmatch import fnmatchcase
from random import Random
from unittest import mock

import torch
from torch.testing._internal import common_methods_invocations as operators
from torch.testing._internal.common_modules import module_db
from torch.utils import _pytree as pytree

import tinyinfer as ti

# An operator counts as its worst. "Not traced" means that no backend gets it as one graph.
OUTCOMES = ("right", "left to PyTorch", "not traced", "refused", "crashed", "wrong")
TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 5e-2}
# Eager gives whatever was in memory, ties in no fixed order, or the errors of summing in half precision.
UNDEFINED = ("*empty*", "resize*_ *", "topk int64", "*conv_transpose* float16", "grid_sampler_2d float16")
PLACE = {"device": "cpu"}


class Calls(torch.nn.Module):
    """Many calls as one graph, whose inputs are all their tensors."""

    def __init__(self, calls):
        super().__init__()
        self.functions = [function for function, _, _ in calls]
        self.held = torch.nn.ModuleList(x for x in self.functions if isinstance(x, torch.nn.Module))
        self.arguments = [call[1:] for call in calls]
        self.leaves, self.structure = pytree.tree_flatten(self.arguments)

    def inputs(self):
        return tuple(x.clone() for x in self.leaves if torch.is_tensor(x))

    def forward(self, *tensors):
        return tensors_in(self.results(tensors))

    def results(self, tensors):
        tensors = iter(tensors)
        leaves = [next(tensors) if torch.is_tensor(x) else x for x in self.leaves]
        arguments = pytree.tree_unflatten(leaves, self.structure)
        return [f(*args, **kwargs) for f, (args, kwargs) in zip(self.functions, arguments, strict=True)]


def operator_calls(info, dtype):
    samples = info.sample_inputs("cpu", dtype) if info.supports_dtype(dtype, "cpu") else ()
    return [(info.op, (x.input, *x.args), x.kwargs) for x in samples]


def module_calls(info, dtype):
    calls = []
    for x in info.module_inputs_func(info, "cpu", dtype, False, False) if dtype in info.dtypes else ():
        module = info.module_cls(*x.constructor_input.args, **x.constructor_input.kwargs)
        calls.append((module.to(dtype).eval(), x.forward_input.args, x.forward_input.kwargs))
    return calls


def compiled(module, dynamic, backend="tinyinfer"):
    torch.compiler.reset()
    torch.manual_seed(0)
    # Dynamo would take longer to read an operator's Python than all the rest does.
    whole = module if module.held else torch.compiler.allow_in_graph(lambda *xs: module.forward(*xs))
    options = PLACE if backend == "tinyinfer" else None
    function = torch.compile(
        lambda *xs: whole(*xs), backend=backend, dynamic=dynamic, fullgraph=True, options=options
    )
    return function(*module.inputs())


def loaded(module, _):
    engine = ti.InferenceEngine(**PLACE).load_model(module.eval(), example_inputs=module.inputs())
    feeds = {info.name: x.numpy() for info, x in zip(engine.inputs, module.inputs(), strict=True)}
    return [torch.tensor(x) for x in engine.run(feeds).values()]


def outcomes(calls, run, dynamic):
    """Where one call spoils the graph of all, each half is tried alone."""
    module, found, is_spoiled = Calls(calls), None, True
    torch.manual_seed(0)
    expected = [tensors_in(x) for x in module.results(module.inputs())]
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ti.TinyInferWarning)
            found = iter(run(module, dynamic))
        left = [x for x in caught if "PyTorch runs" in str(x.message)]
        result = ("left to PyTorch", str(left[0].message).partition(": ")[2]) if left else ("right", "")
        is_spoiled = any("node '" in str(x.message) or "torch/nn" in x.filename for x in left)
    except ti.ModelError as error:
        result, is_spoiled = ("refused", one_line(error)), run is loaded and "uses" not in str(error)
    except Exception as error:
        result = "crashed", f"{described(calls[0])}: {one_line(error)}"
        if run is compiled and fails(compiled, module, dynamic, "aot_eager"):
            result, is_spoiled = ("not traced", one_line(error)), False
    if is_spoiled and (half := len(calls) // 2):
        return outcomes(calls[:half], run, dynamic) + outcomes(calls[half:], run, dynamic)
    return [(found and difference(call, x, found)) or result for call, x in zip(calls, expected, strict=True)]


def difference(call, expected, found):
    pairs = [(next(found), x) for x in expected]
    for got, want in pairs:
        tolerance = TOLERANCES.get(want.dtype, 2e-4 if want.is_complex() or want.is_floating_point() else 0)
        if error := fails(
            torch.testing.assert_close, got, want, rtol=tolerance, atol=tolerance, equal_nan=True
        ):
            return "wrong", f"{described(call)}: {one_line(error)}"
    return None


def fails(function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except Exception as error:
        return error
    return None


def one_line(error):
    return " ".join(str(error).split())[:250]


def tensors_in(results):
    return [x for x in pytree.tree_leaves(results) if torch.is_tensor(x)]


def described(call):
    return f"{pytree.tree_map_only(torch.Tensor, lambda x: f'{x.dtype}{list(x.shape)}'[6:], call[1:])}"[:250]


def is_comparable(call, may_be_random):
    module, state = Calls([call]), torch.get_rng_state()
    return not fails(lambda: module(*module.inputs())[0]) and (
        may_be_random or state.equal(torch.get_rng_state())
    )


@torch.no_grad()
@mock.patch.object(operators, "wrapper_set_seed", lambda f, *args, **kwargs: f(*args, **kwargs))
def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="such as 'nn.functional.*' or nn.LSTM")
    parser.add_argument("--dtypes", default="float32,int64,bool,float16")
    parser.add_argument("--samples", type=int, default=16, help="at most, of each operator and type")
    parser.add_argument("--dynamic", action="store_true", help="with symbolic sizes")
    parser.add_argument("--load", action="store_true", help="through load_model, not torch.compile")
    parser.add_argument("--gpu", action="store_true", help="and not NumPy, which compiles no shaders")
    options, counts = parser.parse_args(arguments), Counter()
    if options.gpu:
        PLACE.update(device="gpu", ctx=ti.GPUContext())
    sources = {x.full_name: (operator_calls, x) for x in operators.op_db} | {
        x.name: (module_calls, x) for x in module_db
    }
    for name in dict.fromkeys(x for pattern in options.names for x in sources if fnmatchcase(x, pattern)):
        for dtype in options.dtypes.split(","):
            if any(fnmatchcase(f"{name} {dtype}", x) for x in UNDEFINED):
                continue
            calls = sources[name][0](sources[name][1], getattr(torch, dtype))
            calls = Random(0).sample(calls, min(len(calls), options.samples))
            if calls := [x for x in calls if is_comparable(x, may_be_random=not options.load)]:
                found = outcomes(calls, loaded if options.load else compiled, options.dynamic)
                counts[worst := max((outcome for outcome, _ in found), key=OUTCOMES.index)] += 1
                notes = [f"\n    {outcome}: {note}" for outcome, note in dict.fromkeys(found) if note]
                print(f"{name} {dtype} ({len(calls)}): {worst}", *notes, flush=True)
    print(dict(counts))
    return bool(counts["wrong"] or counts["crashed"])


if __name__ == "__main__":
    raise SystemExit(main())
