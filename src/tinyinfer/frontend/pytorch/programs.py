"""Reads a module, an `ExportedProgram` or an `ONNXProgram` as a whole model."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx_ir
import torch
from onnx_ir.passes.common import NameFixPass
from torch.export.graph_signature import ConstantArgument, OutputKind
from torch.utils import _pytree as pytree

from tinyinfer.errors import InputError, ModelError, UnsupportedError
from tinyinfer.frontend.onnx.file import read_onnx
from tinyinfer.frontend.onnx.model import OnnxModel
from tinyinfer.frontend.pytorch.exporting import export
from tinyinfer.frontend.pytorch.sizes import SizeCheck, stacks_kept
from tinyinfer.frontend.pytorch.translation import first_cause, quietly

_ADVICE = 'torch.compile(module, backend="tinyinfer")'


def read_program(source: Any, example_inputs: Any, dynamic_shapes: Any) -> OnnxModel:
    """The model has a copy of the weights."""
    if isinstance(source, torch.jit.ScriptModule):
        raise UnsupportedError(
            "PyTorch's exporter takes no TorchScript: pass the module that it was made from"
        )
    is_module = isinstance(source, torch.nn.Module)
    if is_module and example_inputs is None:
        raise InputError("a module needs example_inputs, such as (x,), or to be exported by torch.export")
    if not is_module and (example_inputs is not None or dynamic_shapes is not None):
        raise InputError("example_inputs and dynamic_shapes are for a module, and this is exported already")
    program = source if isinstance(source, torch.onnx.ONNXProgram) else None
    program = program or _exported(getattr(source, "_orig_mod", source), example_inputs, dynamic_shapes)
    model = OnnxModel(read_onnx(program.model_proto))
    if any("bfloat16" in need for need in model.unsupported):
        raise UnsupportedError(f"the model uses bfloat16: convert it with float(), or use {_ADVICE}")
    if exported := program.exported_program:
        if changed := list(exported.graph_signature.buffers_to_mutate.values()):
            raise UnsupportedError(
                f"the model changes its buffer {changed[0]!r}: call eval(), or use {_ADVICE}"
            )
        model.check_sizes = SizeCheck(exported, [x.name for x in model.inputs], is_one_traced=is_module)
    return model


def _exported(source: Any, example: Any, dynamic_shapes: Any) -> torch.onnx.ONNXProgram:
    example = pytree.tree_map_only(np.ndarray, torch.tensor, () if example is None else example)
    # Given one tensor for two arguments, the exporter would read only one of them.
    example = pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), example)
    args, kwargs = ((), dict(example)) if isinstance(example, Mapping) else (example, {})
    try:
        with quietly(), stacks_kept(), warnings.catch_warnings(action="ignore", category=FutureWarning):
            warnings.filterwarnings("ignore", r"# The axis name: (\w+) .* axis: \1\.")  # two inputs share it
            program = export(
                source,
                tuple(args) if isinstance(args, tuple | list) else (args,),
                kwargs=kwargs,
                dynamic_shapes=dynamic_shapes,
                optimize=False,  # the compiler does that, and faster
                verbose=False,
            )
    except Exception as error:  # it runs the module's own code
        cause = first_cause(error)
        if isinstance(error.__cause__, UnsupportedError):
            raise UnsupportedError(f"the model uses {cause}. {_ADVICE} leaves that to PyTorch") from None
        raise ModelError(f"PyTorch cannot export the model: {cause}. {_ADVICE} takes more") from error
    _name_outputs(program.model, program.exported_program)
    return program


def _name_outputs(model: Any, exported: Any) -> None:
    """By their places in what `forward` returns, as in `logits` or `hidden_states.0`."""
    results = [x.arg for x in exported.graph_signature.output_specs if x.kind is OutputKind.USER_OUTPUT]
    leaves, _ = pytree.tree_flatten_with_path(pytree.tree_unflatten(results, exported.call_spec.out_spec))
    paths = [path for path, result in leaves if not isinstance(result, ConstantArgument)]
    for n, (path, value) in enumerate(zip(paths, model.graph.outputs, strict=True)):
        name = ".".join(re.findall(r"\w+", pytree.keystr(path)))
        model.graph.append(node := onnx_ir.node("Identity", [value]))
        model.graph.outputs[n] = output = node.outputs[0]
        output.name = name if name[:1].isidentifier() else f"output.{name}".rstrip(".")
        output.type, output.shape = value.type, value.shape
    NameFixPass()(model)
