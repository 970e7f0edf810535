"""Spells out the fused operators that `nn.TransformerEncoderLayer` and `nn.MultiheadAttention` call for
inference. PyTorch has them only as kernels, so a whole layer would stay there."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, fx


def spell_out_fast_paths(module: fx.GraphModule) -> None:
    """In the graph that Dynamo captured."""
    definitions = {
        torch._native_multi_head_attention: _multi_head_attention,
        torch._transformer_encoder_layer_fwd: _encoder_layer,
    }
    for fused, definition in definitions.items():
        for node in module.graph.find_nodes(op="call_function", target=fused):
            node.target = definition
    module.recompile()


def _multi_head_attention(
    query: Tensor, key: Tensor, value: Tensor, width: int, heads: int,
    in_weight: Tensor, in_bias: Tensor, out_weight: Tensor, out_bias: Tensor,
    mask: Tensor | None = None, need_weights: bool = True, average: bool = True, mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:  # fmt: skip
    q, k, v = (
        F.linear(x, weight, bias).unflatten(-1, (heads, -1)).transpose(1, 2)
        for x, weight, bias in zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    )
    if mask is not None:  # the kernel hides a key wherever the mask is not zero. Type 1 is [batch, keys]
        mask = (mask[:, None, None] if mask_type == 1 else mask) == 0
    if need_weights:
        scores = q @ k.mT * (width // heads) ** -0.5
        weights = (scores if mask is None else scores.where(mask, -torch.inf)).softmax(-1)
        mixed, weights = weights @ v, weights.mean(1) if average else weights
    else:
        mixed, weights = F.scaled_dot_product_attention(q, k, v, mask), None
    return F.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias), weights


def _encoder_layer(
    x: Tensor, width: int, heads: int,
    in_weight: Tensor, in_bias: Tensor, out_weight: Tensor, out_bias: Tensor,
    use_gelu: bool, norm_first: bool, eps: float,
    scale_1: Tensor, shift_1: Tensor, scale_2: Tensor, shift_2: Tensor,
    up_weight: Tensor, up_bias: Tensor, down_weight: Tensor, down_bias: Tensor,
    mask: Tensor | None = None, mask_type: int | None = None,
) -> Tensor:  # fmt: skip
    def attend(x: Tensor) -> Tensor:
        weights = (in_weight, in_bias, out_weight, out_bias)
        return _multi_head_attention(x, x, x, width, heads, *weights, mask, False, mask_type=mask_type)[0]

    def feed_forward(x: Tensor) -> Tensor:
        return F.linear(
            (F.gelu if use_gelu else F.relu)(F.linear(x, up_weight, up_bias)), down_weight, down_bias
        )

    for block, scale, shift in ((attend, scale_1, shift_1), (feed_forward, scale_2, shift_2)):
        if norm_first:
            x = x + block(F.layer_norm(x, (width,), scale, shift, eps))
        else:
            x = F.layer_norm(x + block(x), (width,), scale, shift, eps)
    return x
