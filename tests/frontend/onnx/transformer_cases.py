"""Cases of attention, and of the fused operators around it. See `operator_cases`."""

import numpy as np

from tests.frontend.onnx.operator_cases import Case, X, f, fixed, ints, of, w

QUERY, KEYS, VALUES = f(2, 4, 3, 8), f(2, 2, 5, 8), f(2, 2, 5, 8, seed=1)
PAST = f(2, 2, 4, 8), f(2, 2, 4, 8, seed=1)
STATES = f(2, 3, 16), f(2, 3, 16, seed=1), f(2, 3, 16, seed=2)
TABLES = fixed(np.cos(f(20, 4))), fixed(np.sin(f(20, 4)))
TOKENS = ints(2, 3, low=0, dtype=np.int32)


def ms(name, *operands, **attributes):
    return Case(f"com.microsoft.{name}", *operands, **attributes)


def grouped(length, room, last_places, total, *others, packed=False, shared=False, **attributes):
    """Four query heads of 16 over two key heads, with a cache that has `room` positions."""
    batch, own = len(last_places), 0 if shared else length
    new = (
        (f(batch, length, 128), None, None)
        if packed
        else (f(batch, length, 64), f(batch, own, 32), f(batch, own, 32, seed=1))
    )
    filled = (np.arange(room) <= np.array(last_places)[:, None] - own)[:, None, :, None]
    past = (np.where(filled, f(batch, 2, room, 16, seed=seed), np.nan) for seed in (0, 1))
    lengths = of("i4", *last_places), np.array(total, np.int32)
    return ms(
        "GroupQueryAttention",
        *new,
        *past,
        *lengths,
        *others,
        num_heads=4,
        kv_num_heads=2,
        outputs=3,
        **attributes,
    )


def self_attention(mask, **attributes):
    return ms("Attention", STATES[0], w(16, 24), w(24), mask, num_heads=2, **attributes)


def embedded(tokens, mask=None, places=None):
    tables = w(10, 8), w(5, 8), None, w(8), w(8)
    return ms("EmbedLayerNormalization", tokens, None, *tables, mask, places, outputs=2)


WIDE_TABLES = fixed(np.cos(f(20, 8))), fixed(np.sin(f(20, 8)))

CASES = [
    Case("Attention", QUERY, KEYS, VALUES, opset=23),
    Case("Attention", QUERY, KEYS, VALUES, f(3, 5), scale=0.2, softcap=1.5, opset=23),
    Case("Attention", QUERY, KEYS, VALUES, f(2, 1, 3, 9) > -1, *PAST, outputs=3, opset=23),
    Case("Attention", *STATES, None, *PAST, q_num_heads=2, kv_num_heads=2, is_causal=1, outputs=3, opset=23),
    Case("Attention", QUERY, KEYS, VALUES, None, None, None, of("i8", 5, 2), opset=24),
    Case("Attention", QUERY, KEYS, VALUES, softcap=1.5, qk_matmul_output_mode=3, outputs=4, opset=23),
    Case("Attention", f(1, 2, 3, 260), f(1, 1, 3, 260), f(1, 1, 3, 4), is_causal=1, opset=23),
    Case("RotaryEmbedding", QUERY, *TABLES, ints(2, 3, low=0), opset=23),
    Case(
        "RotaryEmbedding",
        STATES[0],
        f(2, 3, 2),
        w(2, 3, 2),
        num_heads=2,
        rotary_embedding_dim=4,
        interleaved=1,
        opset=23,
    ),
    Case("TensorScatter", KEYS, f(2, 2, 2, 8), of("i8", 3, 0), opset=24),
    Case("TensorScatter", X, f(3, 5, 4), of("i8", 5, 0, 9), axis=2, mode="circular", opset=24),
    Case("SimplifiedLayerNormalization", X, w(7)),
    ms("Gelu", X),
    ms("BiasGelu", X, w(7)),
    ms("FastGelu", X, w(7)),
    ms("QuickGelu", X),
    ms("FusedMatMul", X, f(3, 2, 5), transA=1, transB=1, alpha=0.5),
    ms("FusedMatMul", X, f(5, 7, 2), transBatchA=1),
    ms("FusedGemm", X[0], w(4, 7), w(4), transB=1, activation="Tanh"),
    ms("FusedGemm", X[0], w(7, 4), activation="HardSigmoid", activation_alpha=0.3, activation_beta=0.4),
    ms("FusedGemm", X[0], w(7, 4), activation="LeakyRelu", activation_alpha=0.3, activation_beta=0.0),
    ms("FusedConv", X, w(4, 5, 3), w(4), f(3, 4, 7), pads=[1, 1], activation="Relu"),
    ms("FusedConv", X, w(5, 1, 3), group=5, activation="Clip", activation_params=[-0.5, 1.0]),
    ms("SkipLayerNormalization", *STATES[:2], w(16), f(16), f(16, seed=2)),
    ms("SkipSimplifiedLayerNormalization", *STATES[:2], w(16), epsilon=1e-5),
    ms(
        "EmbedLayerNormalization",
        TOKENS,
        TOKENS % 2,
        w(10, 8),
        w(5, 8),
        w(2, 8),
        w(8),
        w(8),
        of("i4", [1, 1, 0], [1, 0, 0]),
        outputs=3,
    ),
    embedded(TOKENS, of("i4", [0, 1, 1], [1, 2, 0]), of("i4", [4, 0, 2])),
    ms("RotaryEmbedding", STATES[0], of("i8", 5), *TABLES, num_heads=2, rotary_embedding_dim=4),
    ms("RotaryEmbedding", STATES[0], of("i8", 5), *TABLES),
    ms("RotaryEmbedding", QUERY, ints(2, 3, low=0), *TABLES, interleaved=1),
    ms("MultiHeadAttention", *STATES, w(48), of("i4", [1, 1, 0], [0, 1, 1]), f(1, 2, 3, 3), num_heads=2),
    ms("MultiHeadAttention", *STATES, None, None, None, *PAST, num_heads=2, unidirectional=1, outputs=3),
    ms("MultiHeadAttention", STATES[0], KEYS, VALUES, None, of("i4", 2, 5), num_heads=2, scale=0.5),
    ms("MultiHeadAttention", STATES[0], KEYS, VALUES, num_heads=2, unidirectional=1),
    ms("MultiHeadAttention", f(2, 1, 16), *STATES[1:], num_heads=2, unidirectional=1),
    ms("MultiHeadAttention", *STATES, None, of("i4", 2, 1, 0, 3, 6, 0, 3, 6), num_heads=2),
    self_attention(of("i4", 3, 2)),
    self_attention(of("i4", [0, 0, 1], [1, 1, 0]), unidirectional=1),
    self_attention(of("i4", 3, 2, 1, 0)),
    self_attention(of("i4", [0], [1]), rotary_embedding_dim=32),
    self_attention(of("i4", [0, 0, 1], [1, 1, 1]), unidirectional=1, mask_filter_value=-3.4028235e38),
    ms(
        "Attention",
        STATES[0] / 4,
        w(16, 48),
        w(48),
        None,
        np.stack(PAST),
        num_heads=2,
        unidirectional=1,
        outputs=2,
    ),
    grouped(5, 0, [4, 4], 5),
    grouped(5, 0, [4, 4], 5, *WIDE_TABLES, packed=True, do_rotary=1, local_window_size=2),
    grouped(1, 6, [6, 3], 7, *WIDE_TABLES, do_rotary=1, rotary_interleaved=1),
    grouped(1, 12, [6, 3], 7, softcap=2.0, scale=0.3),
    grouped(3, 0, [2, 2], 3, *WIDE_TABLES, of("i8", [4, 5, 6], [0, 1, 7]), do_rotary=1),
    grouped(1, 9, [6, 3], 7, *WIDE_TABLES, of("i8", [9], [2]), f(1, 4, 1, 7), do_rotary=1),
    grouped(2, 6, [5], 6, *WIDE_TABLES, shared=True, do_rotary=1, local_window_size=3),
    grouped(5, 8, [4, 1], 5, local_window_size=2),
    grouped(1, 6, [6, 3], 7, local_window_size=0),
    grouped(40, 300, [219], 220, local_window_size=100),  # with blocks of keys to skip on both sides
    grouped(4, 0, [3, 1], 4, causal=0),
    grouped(3, 4, [6], 7, None, None, None, None, w(4), softcap=2.0),
    grouped(3, 0, [2, 1], 3, smooth_softmax=1),
]

NEWER_CASES = [
    Case("Attention", QUERY, KEYS, VALUES, left_window_size=1, right_window_size=1, opset=25),
    Case("Attention", QUERY, KEYS, VALUES, of("?", [0, 0, 0], [1, 0, 1], [1, 1, 1]), opset=24),
    Case("Expm1", of("f4", -20, -0.3, -1e-9, 0, 1e-6, 0.34, 0.36, 9), opset=29),
    Case("Log1p", of("f4", -1, -0.99, -0.3, -1e-9, 0, 1e-6, 0.34, 0.36, 1e9), opset=29),
    Case("SwiGLU", X, X + 1, opset=28),
]
