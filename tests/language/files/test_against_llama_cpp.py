"""GGUF's conventions differ by architecture, and llama.cpp defines them."""

import numpy as np
import pytest

from tests.language import llama_cpp
from tests.language.tiny_models import write_gguf
from tinyinfer.language.files import open_model

pytestmark = pytest.mark.full

TOKENS = np.random.default_rng(0).integers(0, 256, 64).tolist()
FACTORS = np.random.default_rng(1).uniform(1, 8, (2, 8)).astype(np.float32)


def scaling(**keys):
    return {f"{{arch}}.rope.scaling.{key}": value for key, value in keys.items()}


def longrope(pairs):
    factors = {
        "rope_factors_short.weight": FACTORS[0, :pairs],
        "rope_factors_long.weight": FACTORS[1, :pairs],
    }
    return {
        "edit": lambda tensors: tensors.update(factors),
        "metadata": scaling(original_context_length=256, attn_factor=1.19),
        "max_position_embeddings": 1024,
    }


# The kind of model, the context's length, and its settings.
CASES = {
    "llama": ("llama", 256, {}),
    "llama with biases": ("llama", 256, {"attention_bias": True, "mlp_bias": True}),
    "llama 3, tied": (
        "llama",
        256,
        {
            "edit": lambda tensors: tensors.update({"rope_freqs.weight": FACTORS[0]}),
            "tie_word_embeddings": True,
        },
    ),
    "linear": ("llama", 256, {"metadata": scaling(type="linear", factor=4.0)}),
    "linear by its old key": ("llama", 256, {"metadata": {"{arch}.rope.scale_linear": 4.0}}),
    "a factor that is switched off": ("llama", 256, {"metadata": scaling(type="none", factor=4.0)}),
    "smollm3": ("smollm3", 256, {}),
    "qwen2": ("qwen2", 256, {}),
    "qwen3": ("qwen3", 256, {}),
    "keys that do nothing": (
        "qwen2",
        256,
        {"sliding_window": 8, "metadata": scaling(type="yarn", factor=2.0, yarn_attn_factor=0.8)},
    ),
    "yarn": ("qwen3", 256, {"metadata": scaling(type="yarn", factor=4.0, original_context_length=64)}),
    "gemma3": (
        "gemma3",
        256,
        {
            "num_hidden_layers": 7,
            "sliding_window_pattern": None,
            "metadata": scaling(type="linear", factor=8.0),
        },
    ),
    "gemma3 with other keys": (
        "gemma3",
        256,
        {
            "final_logit_softcapping": 2.0,
            "metadata": {"{arch}.rope.freq_base_swa": 500.0, "{arch}.attn_logit_softcapping": 1.0},
        },
    ),
    "gemma3 as deep as 27B": ("gemma3", 256, {"num_hidden_layers": 62}),
    "phi3": ("phi3", 256, {}),
    "longrope, short": ("phi3", 256, longrope(8)),
    "longrope, long and partial": ("phi3", 512, longrope(6) | {"partial_rotary_factor": 0.75}),
}
# Compiling takes seconds, so the decoder runs on NumPy unless a case needs kernels that the others do not.
ON_GPU = ("llama with biases", "smollm3", "gemma3 with other keys", "longrope, long and partial")


@pytest.mark.parametrize("case", CASES)
def test_logits_are_llama_cpps(tmp_path, check_logits, case):
    kind, context_length, settings = CASES[case]
    path = write_gguf(tmp_path / "m.gguf", kind, **settings)
    want = llama_cpp.logits(path, TOKENS, context_length)
    # llama.cpp looks GELU up in a table of float16.
    tolerance = 3e-3 if kind == "gemma3" else 1e-4
    check_logits(path, context_length, TOKENS, want, tolerance, on_gpu=case in ON_GPU)


def test_a_file_that_llama_cpp_quantized_and_split(tmp_path, check_logits):
    whole = write_gguf(tmp_path / "whole.gguf", "phi3", hidden_size=256, intermediate_size=512)
    llama_cpp.run_tool("llama-quantize", whole, packed := tmp_path / "packed.gguf", "Q4_K_M", "1")
    llama_cpp.run_tool(
        "llama-quantize", "--allow-requantize", packed, unpacked := tmp_path / "f.gguf", "F32", "1"
    )
    llama_cpp.run_tool("llama-gguf-split", "--split-max-tensors", "6", packed, tmp_path / "m")
    matrices = open_model(part := tmp_path / "m-00002-of-00003.gguf").checkpoint.matrices
    assert {matrix.format for matrix in matrices.values()} == {"Q4_K", "Q6_K"}
    check_logits(part, 256, TOKENS, llama_cpp.logits(unpacked, TOKENS), 1e-4)
