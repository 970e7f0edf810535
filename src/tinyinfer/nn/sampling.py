"""Choosing a language model's next token."""

from __future__ import annotations

from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import Node, apply
from tinyinfer.ir.types import FLOAT32


def sample(logits: Node, settings: Node, allowed: Node) -> Node:
    """An int32 token for each row of `logits`, which is [batch, vocabulary].

    A row of `settings` is temperature, top-k, top-p, min-p and a draw from [0, 1). `allowed` is uint32
    [batch, ceil(vocabulary / 32)], with bit t % 32 of word t // 32 set if token t may be chosen.
    """
    return apply(ops.Sample(), build.cast(logits, FLOAT32), build.cast(settings, FLOAT32), allowed)
