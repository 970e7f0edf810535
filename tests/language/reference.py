"""A plain forward pass over a `Checkpoint`, in NumPy."""

import gguf
import numpy as np


def unpacked(matrix):
    """float32 [outputs, inputs]."""
    return gguf.dequantize(matrix.rows, gguf.GGMLQuantizationType[matrix.format])


def logits(checkpoint, tokens):
    """float32 [tokens, vocabulary]."""
    config, matrices, vectors = checkpoint.config, checkpoint.matrices, checkpoint.vectors

    def linear(name, x):
        return x @ unpacked(matrices[f"{name}.weight"]).T + vectors.get(f"{name}.bias", 0)

    def norm(name, x):
        if f"{name}.weight" not in vectors:
            return x
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + config.norm_epsilon) * vectors[f"{name}.weight"]

    def heads(name, x):
        """[heads, tokens, head size]"""
        return norm(f"{name}_norm", linear(name, x).reshape(len(x), -1, config.head_size)).swapaxes(0, 1)

    x = unpacked(matrices["token_embd.weight"])[list(tokens)] * config.embedding_scale
    for n, (rotary, window) in enumerate(zip(config.rotaries, config.windows, strict=True)):
        h = norm(f"blk.{n}.attn_norm", x)
        q, k, v = (heads(f"blk.{n}.attn_{part}", h) for part in "qkv")
        h = attention(config, rotated(q, rotary), rotated(k, rotary), v, window)
        x = x + norm(f"blk.{n}.post_attention_norm", linear(f"blk.{n}.attn_output", h))
        h = norm(f"blk.{n}.ffn_norm", x)
        h = ACTIVATIONS[config.activation](linear(f"blk.{n}.ffn_gate", h)) * linear(f"blk.{n}.ffn_up", h)
        x = x + norm(f"blk.{n}.post_ffw_norm", linear(f"blk.{n}.ffn_down", h))
    output = "output" if "output.weight" in matrices else "token_embd"
    return capped(linear(output, norm("output_norm", x)), config.logit_softcap)


def attention(config, q, k, v, window):
    k, v = (np.repeat(x, config.heads // config.kv_heads, axis=0) for x in (k, v))
    count = q.shape[1]
    age = np.arange(count)[:, None] - np.arange(count)
    scores = q @ k.swapaxes(1, 2) * config.attention_scale
    scores = np.where((age >= 0) & (age < (window or count)), scores, -np.inf)
    return (np.exp(log_softmax(scores)) @ v).swapaxes(0, 1).reshape(count, -1)


def rotated(x, rotary):
    pairs = np.arange(len(rotary.frequencies))
    first, second = (2 * pairs, 2 * pairs + 1) if rotary.interleaved else (pairs, pairs + len(pairs))
    angles = np.outer(np.arange(x.shape[1]), rotary.frequencies)
    turned = (x[..., first] + 1j * x[..., second]) * np.exp(1j * angles) * rotary.magnitude
    x = x.copy()
    x[..., first], x[..., second] = turned.real, turned.imag
    return x


def capped(x, cap):
    return cap * np.tanh(x / cap) if cap else x


def log_softmax(x):
    x = x - x.max(-1, keepdims=True)
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def relative_error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def kl_divergence(got, want):
    """Of the distributions that `got` gives from those of `want`, as a mean over the tokens."""
    got, want = (log_softmax(x.astype(np.float64)) for x in (got, want))
    return (np.exp(want) * (want - got)).sum(-1).mean()


ACTIVATIONS = {
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
}
