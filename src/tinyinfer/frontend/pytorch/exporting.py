"""`torch.onnx.export`, with the same corrections as `torch.compile` gets."""

from __future__ import annotations

from functools import partial
from typing import Any
from unittest import mock

import torch
from torch.onnx._internal.exporter import _fx_passes

from tinyinfer.errors import UnsupportedError
from tinyinfer.frontend.pytorch.corrections import TRANSLATIONS, corrected, fault_of, with_corrections
from tinyinfer.frontend.pytorch.resizes import RESIZES, resized
from tinyinfer.frontend.pytorch.translation import OPSET, decompositions, is_translated

aten = torch.ops.aten

# Of the operators that PyTorch defines by others, only these are translated whole. Many other translations
# ignore an argument, such as the `dtype` of softmax.
_KEPT_WHOLE = (
    aten.linear, aten.matmul, aten.einsum, aten.layer_norm, aten.group_norm, aten.rms_norm, aten.max_pool2d,
    aten.scaled_dot_product_attention, aten.lstm, aten.gru, aten.linalg_det, aten.bilinear, aten.grid_sampler,
)  # fmt: skip


def export(source: Any, args: Any, kwargs: dict[str, Any], **options: Any) -> torch.onnx.ONNXProgram:
    # The exporter takes no decompositions, and to apply them beforehand would trace the model once more.
    with mock.patch.object(_fx_passes, "decompose_with_registry", _decomposed):
        return torch.onnx.export(
            source,
            (*args, kwargs),  # a dict that comes last is taken for the keywords
            opset_version=OPSET,
            dynamo=True,
            custom_translation_table=TRANSLATIONS,
            **options,
        )


def _decomposed(program: Any, _: object) -> Any:
    table = {
        target: definition
        for target, definition in torch.export.default_decompositions().items()
        if not is_translated(target)
        or (_is_composite(target) and target.overloadpacket not in _KEPT_WHOLE + RESIZES)
    }
    # Export would not look some of these up in its table.
    table |= {x.vec: partial(resized, partial(corrected, x.default, x.default)) for x in RESIZES}
    program = program.run_decompositions(with_corrections(decompositions() | table))
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            if fault := fault_of(node):
                raise UnsupportedError(fault)
            if (
                isinstance(node.target, torch._ops.OpOverload)
                and node.users
                and not is_translated(node.target)
            ):
                raise UnsupportedError(str((node.meta.get("original_aten") or node.target).overloadpacket))
    return program


def _is_composite(target: Any) -> bool:
    return bool(target.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd))
