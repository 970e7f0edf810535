"""`torch.onnx.export`, with the same corrections as `torch.compile` gets."""

from __future__ import annotations

from functools import partial
from typing import Any
from unittest import mock

import torch
from torch._decomp.decompositions import upsample_compute_output_size
from torch.onnx._internal.exporter import _fx_passes

from tinyinfer.errors import UnsupportedError
from tinyinfer.frontend.pytorch.corrections import TRANSLATIONS, corrected, fault_of, with_corrections
from tinyinfer.frontend.pytorch.translation import OPSET, decompositions, is_translated

aten = torch.ops.aten

# Of the operators that PyTorch defines by others, only these are translated whole. Many other translations
# ignore an argument, such as the `dtype` of softmax.
_KEPT_WHOLE = (
    aten.linear, aten.matmul, aten.einsum, aten.layer_norm, aten.group_norm, aten.rms_norm, aten.max_pool2d,
    aten.scaled_dot_product_attention, aten.lstm, aten.gru, aten.linalg_det, aten.bilinear, aten.grid_sampler,
)  # fmt: skip
_RESIZES = (
    aten.upsample_nearest1d, aten.upsample_nearest2d, aten.upsample_nearest3d, aten.upsample_linear1d,
    aten.upsample_bilinear2d, aten.upsample_bicubic2d, aten.upsample_trilinear3d,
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
        or (_is_composite(target) and target.overloadpacket not in _KEPT_WHOLE + _RESIZES)
    }
    table |= {x.vec: partial(_resized, x.default) for x in _RESIZES}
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


def _resized(resize: Any, x: torch.Tensor, size: Any, *rest: Any) -> torch.Tensor:
    """With both the size and the scales, which is the form whose faults are known."""
    *align_corners, scales = rest
    args = (x, upsample_compute_output_size(x.size(), size, scales), *align_corners, *(scales or ()))
    return corrected(resize, resize, *args)  # export does not look some of these up in its table


def _is_composite(target: Any) -> bool:
    return bool(target.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd))
