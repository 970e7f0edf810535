"""The decoder-only transformer that every supported architecture is a case of, in primitives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import Node, apply, constant, elementwise, set_origin, topological
from tinyinfer.ir.model import Model
from tinyinfer.ir.ops.packed import Gate
from tinyinfer.ir.stages import Lowered
from tinyinfer.ir.types import FLOAT16, FLOAT32, Array
from tinyinfer.language.batch_layout import Batch, batch_in
from tinyinfer.language.checkpoint import Config, Rotary
from tinyinfer.language.decoding import PAGE_TOKENS, pages_for
from tinyinfer.nn import packed
from tinyinfer.nn.activations import gelu, silu
from tinyinfer.nn.attention import merge_heads, paged_attention, split_heads
from tinyinfer.nn.coordinates import clamp, positions
from tinyinfer.nn.norms import rms_norm
from tinyinfer.nn.rotary import rotate
from tinyinfer.nn.sampling import sample
from tinyinfer.plan import MAX_HALF

_PARTS = ("attention.input", "attention.cache", "attention", "attention.output", "mlp.input", "mlp.output")


def cache_name(layer: int) -> str:
    return f"cache.{layer}"


class Transformer(Model):
    """Reads a batch's new tokens into the caches. If it is given `settings`, it then samples a token for each
    sequence, into its seat of `sampled`. Otherwise it gives the `logits` of every token."""

    inputs = outputs = ()  # they depend on the call

    def __init__(
        self, config: Config, matrices: Mapping[str, packed.Packed], vectors: Mapping[str, Array]
    ) -> None:
        self.config, self._matrices = config, matrices
        self._vectors = {name: apply(ops.Constant(name, vector)) for name, vector in vectors.items()}
        self._pages = pages_for(config.context_length)
        nodes = [*self._vectors.values(), *(matrix.words for matrix in matrices.values())]
        self.constants = {x.op.key: x.op for x in topological(nodes) if isinstance(x.op, ops.Constant)}
        self.unread = frozenset(
            name for name, matrix in matrices.items() if isinstance(matrix.words.op, ops.Pack)
        )
        self.structure = repr(
            (config, [(name, matrix.format.name, matrix.words.shape) for name, matrix in matrices.items()])
        )
        layers = (f"layers.{n}.{part}" for n in range(config.layers) for part in _PARTS)
        self.modules = {name: name for name in ("embedding", "rotary", *layers, "output", "sampling")}

    @property
    def weight_bytes(self) -> int:
        return sum(constant.array.nbytes for constant in self.constants.values())

    def giving(self, names: Sequence[str]) -> Self:
        return self

    def lower(self, inputs: Mapping[str, Node]) -> Lowered:
        config, batch, outputs = self.config, batch_in(inputs["batch"], self._pages), {}
        tokens = batch.tokens
        if tokens.shape[1] == 1 and "sampled" in inputs:
            remembered = build.gather(inputs["sampled"], batch.seats, 0, is_trusted=True)
            tokens = build.where(tokens < 0, build.reshape(remembered, tokens.shape), tokens)
        x = _times(packed.embedding(self._matrices["token_embd.weight"], tokens), config.embedding_scale)
        set_origin(x, ("embedding",))

        turns = {
            rotary: _cosines_and_sines(rotary, batch)
            for rotary in dict.fromkeys(config.rotaries)
            if rotary.frequencies
        }
        for layer, name in enumerate(map(cache_name, range(config.layers))):
            x, outputs[name] = self._attention(
                layer, x, inputs[name], batch, turns.get(config.rotaries[layer])
            )
            x = self._feed_forward(layer, x)

        if "settings" not in inputs:
            return Lowered({"logits": self._logits(x), **outputs})
        last = x if x.shape[1] == 1 else build.gather(x, batch.lasts, 1, is_trusted=True)
        logits = build.reshape(self._logits(last), (x.shape[0], config.vocabulary))
        sampled = build.update(
            inputs["sampled"], sample(logits, inputs["settings"], inputs["allowed"]), batch.seats, 0
        )
        set_origin(sampled, ("sampling",))
        return Lowered({"sampled": sampled, **outputs})

    def _attention(
        self, layer: int, x: Node, cache: Node, batch: Batch, turn: tuple[Node, Node] | None
    ) -> tuple[Node, Node]:
        """The new residual stream, and the new cache."""
        config, block, module = self.config, f"blk.{layer}", f"layers.{layer}.attention"
        heads, kv_heads = config.heads, config.kv_heads
        projected = self._linear(
            self._norm(x, f"{block}.attn_norm"), *(f"{block}.attn_{part}" for part in "qkv")
        )
        turning = every = split_heads(projected, heads + 2 * kv_heads)
        if f"{block}.attn_q_norm.weight" in self._vectors:  # one kernel for the queries and the keys
            factors = [
                build.broadcast(
                    self._vectors[f"{block}.attn_{part}_norm.weight"], (count, 1, config.head_size)
                )
                for part, count in (("q", heads), ("k", kv_heads))
            ]
            turning = rms_norm(
                build.slice_axis(every, 1, 0, heads + kv_heads), build.concat(factors, 0), config.norm_epsilon
            )
        set_origin(turning, (f"{module}.input",))

        query, keys = (build.slice_axis(turning, 1, *span) for span in ((0, heads), (heads, kv_heads)))
        if turn:
            query, keys = (
                rotate(y, *turn, interleaved=config.rotaries[layer].interleaved) for y in (query, keys)
            )
        rows = build.concat([keys, build.slice_axis(every, 1, heads + kv_heads, kv_heads)], 1)
        rows = build.reshape(build.move_axis(_like(cache, rows), 1, 2), (batch.slots.size, *cache.shape[1:]))
        cache = build.update(cache, rows, build.reshape(batch.slots, (batch.slots.size,)), 0)
        set_origin(cache, (f"{module}.cache",))

        attended = paged_attention(
            query if query.shape[2] == 1 else _like(cache, query),  # only matrix units need halves
            cache,
            batch.table,
            batch.starts,
            batch.lengths,
            page_tokens=PAGE_TOKENS,
            scale=config.attention_scale,
            window=config.windows[layer],
        )
        set_origin(attended := merge_heads(build.cast(attended, FLOAT32)), (module,))
        x += self._norm(self._linear(attended, f"{block}.attn_output"), f"{block}.post_attention_norm")
        set_origin(x, (f"{module}.output",))
        return x, cache

    def _feed_forward(self, layer: int, x: Node) -> Node:
        block, module = f"blk.{layer}", f"layers.{layer}.mlp"
        normed, names = self._norm(x, f"{block}.ffn_norm"), (f"{block}.ffn_gate", f"{block}.ffn_up")
        if any(f"{name}.bias" in self._vectors for name in names):
            gate, up = (self._linear(normed, name) for name in names)
            hidden = (silu(gate) if self.config.activation == "silu" else gelu(gate, approximate="tanh")) * up
        else:
            hidden = self._linear(normed, *names, gate=self.config.activation)
        set_origin(hidden, (f"{module}.input",))
        x += self._norm(self._linear(hidden, f"{block}.ffn_down"), f"{block}.post_ffw_norm")
        set_origin(x, (f"{module}.output",))
        return x

    def _logits(self, x: Node) -> Node:
        name, cap = "output" if "output.weight" in self._matrices else "token_embd", self.config.logit_softcap
        logits = self._linear(self._norm(x, "output_norm"), name)
        set_origin(logits := elementwise("tanh", logits / cap) * cap if cap else logits, ("output",))
        return logits

    def _linear(self, x: Node, *names: str, gate: Gate | None = None) -> Node:
        """Their products, side by side."""
        weights = [self._matrices[f"{name}.weight"] for name in names]
        y = packed.linear(x, *weights, gate=gate)
        if not any(biases := [self._vectors.get(f"{name}.bias") for name in names]):
            return y
        zeros = (build.full(weight.words.shape[:1], 0, FLOAT32) for weight in weights)
        return y + build.concat([bias or zero for bias, zero in zip(biases, zeros, strict=True)], 0)

    def _norm(self, x: Node, name: str) -> Node:
        """Nothing, where the model has no such norm."""
        factors = self._vectors.get(f"{name}.weight")
        return rms_norm(x, factors, self.config.norm_epsilon) if factors else x


def _cosines_and_sines(rotary: Rotary, batch: Batch) -> tuple[Node, Node]:
    """Each is [batch, token, pair]. They are halves of one value, which takes one kernel."""
    (count, length), pairs = batch.tokens.shape, len(rotary.frequencies)
    places = build.cast(build.reshape(batch.starts, (count, 1, 1)), FLOAT32) + positions(length, 1, FLOAT32)
    angles = places * constant(np.tile(rotary.frequencies, 2), FLOAT32)
    both = build.where(positions(2 * pairs) < pairs, elementwise("cos", angles), elementwise("sin", angles))
    set_origin(both := _times(both, rotary.magnitude), ("rotary",))
    return build.slice_axis(both, 2, 0, pairs), build.slice_axis(both, 2, pairs, pairs)


def _times(x: Node, factor: float) -> Node:
    return x if factor == 1 else x * factor


def _like(cache: Node, x: Node) -> Node:
    """Rounded to the cache's type, but never to an infinity."""
    return build.cast(clamp(x, -MAX_HALF, MAX_HALF), FLOAT16) if cache.dtype == FLOAT16 else x
