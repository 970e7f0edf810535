"""Writes a Llama with random Q4_K_M weights, as fast as the disk takes it."""

from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Format

from benchmarks.language.shapes import NORM_EPSILON, ROTARY_BASE, TRAINED_CONTEXT, Shape
from benchmarks.vocabularies import add_vocabulary

# A block's float16 scales by their byte offsets. With these, weights have a spread of about 0.02 around 0.
_SCALES = {Format.Q4_K: {0: 8e-5, 2: 6e-4}, Format.Q6_K: {208: 1.5e-5}}
_BLOCK = 256
_SHIFT = 997  # blocks between the starts of two matrices in their pool


def write_gguf(path: Path, shape: Shape, with_vocabulary: bool = False) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    for add, value in {
        writer.add_vocab_size: shape.vocabulary,
        writer.add_embedding_length: shape.width,
        writer.add_feed_forward_length: shape.hidden,
        writer.add_block_count: shape.layers,
        writer.add_head_count: shape.heads,
        writer.add_head_count_kv: shape.kv_heads,
        writer.add_context_length: TRAINED_CONTEXT,
        writer.add_layer_norm_rms_eps: NORM_EPSILON,
        writer.add_rope_dimension_count: shape.head_size,
        writer.add_rope_freq_base: ROTARY_BASE,
    }.items():
        add(value)
    if with_vocabulary:
        add_vocabulary(writer, shape.vocabulary)
    else:
        writer.add_tokenizer_model("no_vocab")

    # Each matrix is its own window on one pool of random blocks, so no two are equal.
    matrices = _matrices(shape)
    count = max(rows * columns for rows, columns, _ in matrices.values()) // _BLOCK + _SHIFT * len(matrices)
    pools = {kind: _random_blocks(kind, count) for kind in _SCALES}
    for number, (name, (rows, columns, kind)) in enumerate(matrices.items()):
        blocks = pools[kind][number * _SHIFT :][: rows * columns // _BLOCK]
        writer.add_tensor(f"{name}.weight", blocks.reshape(rows, -1), raw_dtype=kind)
    norms = [f"blk.{layer}.{part}" for layer in range(shape.layers) for part in ("attn", "ffn")]
    for name in [*norms, "output"]:
        writer.add_tensor(f"{name}_norm.weight", np.ones(shape.width, np.float32))

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _matrices(shape: Shape) -> dict[str, tuple[int, int, Format]]:
    """Rows, columns and format. Six bits go to the logits, and to two matrices in half the layers."""
    width, hidden, eighth = shape.width, shape.hidden, shape.layers // 8
    matrices = {"token_embd": (shape.vocabulary, width, Format.Q4_K)}
    matrices["token_embd" if shape.is_tied else "output"] = (shape.vocabulary, width, Format.Q6_K)
    for layer in range(shape.layers):
        is_outer = not eighth <= layer < 7 * shape.layers // 8
        finer = Format.Q6_K if is_outer or (layer - eighth) % 3 == 2 else Format.Q4_K
        matrices |= {
            f"blk.{layer}.attn_q": (width, width, Format.Q4_K),
            f"blk.{layer}.attn_k": (shape.kv_width, width, Format.Q4_K),
            f"blk.{layer}.attn_v": (shape.kv_width, width, finer),
            f"blk.{layer}.attn_output": (width, width, Format.Q4_K),
            f"blk.{layer}.ffn_gate": (hidden, width, Format.Q4_K),
            f"blk.{layer}.ffn_up": (hidden, width, Format.Q4_K),
            f"blk.{layer}.ffn_down": (width, hidden, finer),
        }
    return matrices


def _random_blocks(kind: Format, count: int) -> np.ndarray:
    _, size = gguf.GGML_QUANT_SIZES[kind]
    words = np.random.default_rng(kind).bit_generator.random_raw(count * size // 8 + 1)
    blocks = words.view(np.uint8)[: count * size].reshape(count, size)
    for offset, scale in _SCALES[kind].items():
        blocks.view(np.float16)[:, offset // 2] = scale
    return blocks
