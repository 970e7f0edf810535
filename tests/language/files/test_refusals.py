import json
import re
import struct

import numpy as np
import pytest

from tests.language.tiny_models import write_folder, write_gguf
from tinyinfer.errors import ModelError, UnsupportedError
from tinyinfer.language.files import open_model

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 4096\n"
SMALLEST = {"num_hidden_layers": 1, "hidden_size": 8, "intermediate_size": 8, "vocab_size": 8}


def refused(path, cause, kind=ModelError):
    with pytest.raises(kind, match=rf"\Acannot load {re.escape(str(path))}: .*{cause}.*\Z"):
        open_model(path)


def adding(name, *shape, dtype=np.float32, value=1):
    return {"edit": lambda tensors: tensors.update({name: np.full(shape, value, dtype)})}


def removing(name):
    return {"edit": lambda tensors: tensors.pop(name)}


def key(name, value):
    return {"metadata": {f"{{arch}}.{name}": value}}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model_type": "gemma2"}, "architecture 'gemma2' is not supported; these are: llama, mistral"),
        ({"quantization_config": {"quant_method": "awq"}}, "quantization_config"),
        ({"num_local_experts": 8}, "num_local_experts"),
        ({"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ({"is_causal": False}, "not causal"),
        ({"hidden_act": "relu"}, "activation 'relu'"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, "rotary scaling 'dynamic'"),
        ({"rope_parameters": {"full_attention": {}}}, "only in Gemma 3"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"head_dim": 258}, "head size of 258"),
        ({"kind": "qwen3", "layer_types": ["linear_attention"] * 2}, "layer type 'linear_attention'"),
        (adding("model.layers.2.input_layernorm.weight", 64), "model.layers.2.input_layernorm.weight"),
        (adding("model.layers.0.self_attn.q_proj.bias", 64), "q_proj.bias"),
        (adding("model.norm.weight", 64, dtype=np.int8), "format I8 of 'model.norm.weight'"),
    ],
)
def test_a_folder_that_is_not_supported(tmp_path, settings, cause):
    refused(write_folder(tmp_path, **settings), cause, UnsupportedError)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model_type": None}, "no model_type"),
        ({"rms_norm_eps": "small"}, "rms_norm_eps"),
        ({"rope_theta": float("nan")}, "rope_theta"),
        ({"num_key_value_heads": 3}, "4 heads cannot share 3"),
        ({"head_dim": 15}, "15 elements"),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 8}}, "lacks low_freq_factor"),
        ({"rope_scaling": {"type": "longrope", "short_factor": [1]}}, "1 values for 8"),
        ({"kind": "qwen2", "layer_types": ["full_attention"]}, "1 values for 2 layers"),
        ({"generation_config": {"top_p": 2}}, "generation_config.json is not valid.*top_p"),
        (removing("lm_head.weight"), "lacks the tensor 'output.weight'"),
        ({"kind": "qwen2", **removing("model.layers.1.self_attn.k_proj.bias")}, "'blk.1.attn_k.bias'"),
        (adding("model.norm.weight", 65), r"'model.norm.weight' has the shape \[65\].* \[64\]"),
    ],
)
def test_a_folder_that_is_not_valid(tmp_path, settings, cause):
    refused(write_folder(tmp_path, **settings), cause)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"metadata": {"general.architecture": "mamba"}}, "architecture 'mamba' is not supported"),
        ({"metadata": {"general.type": "adapter"}}, "type 'adapter', not a model"),
        (key("expert_count", 8), "'llama.expert_count' is not supported"),
        (key("attention.causal", False), "not causal"),
        (key("attention.value_length", 8), "value_length"),
        (key("rope.scaling.type", "dynamic"), "'dynamic' is not supported"),
        (key("rope.dimension_count", 32), "turns 32 elements"),
        (key("block_count", 1 << 30), "block_count"),
        (key("embedding_length", None), "embedding_length"),
        (key("attention.head_count", [4, 4]), "head_count"),
        ({"format": "TQ1_0"}, "format TQ1_0 of 'token_embd.weight' is not supported"),
        (adding("blk.0.attn_sinks.weight", 4), "'blk.0.attn_sinks.weight'"),
        (adding("blk.0.attn_qkv.weight", 128, 64), "'blk.0.attn_qkv.weight'"),
        (adding("rope_factors_long.weight", 8), "lacks the tensor 'rope_factors_short.weight'"),
        (adding("rope_freqs.weight", 8, value=0), "not positive"),
        (adding("blk.1.attn_k.weight", 64, 32), r"shape \[64, 32\].* \[32, 64\]"),
        ({"vocab_size": 0}, "'token_embd.weight' is empty"),
        (removing("token_embd.weight"), "lacks the tensor 'token_embd.weight'"),
        ({"kind": "qwen3", **removing("blk.0.attn_q_norm.weight")}, "lacks the tensor 'blk.0.attn_q_norm"),
    ],
)
def test_a_gguf_that_cannot_be_run(tmp_path, settings, cause):
    refused(write_gguf(tmp_path / "m.gguf", **settings), cause)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"PK\3\4", "not a GGUF file"),
        (b"<!doctype html>", "a web page, .* write hf://ORG/REPO"),
        (LFS_POINTER.encode(), "Git LFS pointer"),
        (b"GGUF" + struct.pack("<IQQ", 1, 0, 0), "version 1"),
        (b"GGUF" + struct.pack(">IQQ", 3, 0, 0), "big-endian"),
        (b"GGUF" + struct.pack("<IQQ", 3, 1 << 60, 0), "claims 1,152,921,504,606,846,976 tensors"),
        (b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, (1 << 64) - 1), "cut short or damaged"),
        (b"GGUF" + struct.pack("<IQQQcIIQ", 3, 0, 1, 1, b"a", 9, 8, 1 << 40), "claims .* strings"),
        (b"GGUF" + struct.pack("<IQQQcIIQ", 3, 0, 1, 1, b"a", 9, 6, 1 << 62), "cut short or damaged"),
        (b"GGUF" + struct.pack("<IQQ", 3, 0, 0), "no architecture"),
        (struct.pack("<Q", 2) + b"{}", "safetensors are read from a folder"),
    ],
    ids=range(12),
)
def test_a_file_that_is_no_gguf_model(tmp_path, data, cause):
    (path := tmp_path / "m.gguf").write_bytes(data)
    refused(path, cause)


def test_a_split_gguf_needs_all_its_parts_by_their_names(tmp_path):
    first, last = write_gguf(tmp_path / "m.gguf", parts=2), tmp_path / "m-00002-of-00002.gguf"
    last = last.rename(tmp_path / "last.gguf")
    refused(first, "m-00002-of-00002.gguf is missing")
    refused(last, "one part of a split model")
    refused(first.rename(tmp_path / "first.gguf"), "one part of a split model")


def test_a_folder_needs_all_its_shards(tmp_path):
    shard = write_folder(tmp_path, shards=2) / "model-00002-of-00002.safetensors"
    shard.write_bytes((tmp_path / "model-00001-of-00002.safetensors").read_bytes())
    refused(tmp_path, "appears twice")
    shard.write_text(LFS_POINTER)
    refused(tmp_path, f"{shard.name} is a Git LFS pointer")
    shard.unlink()
    refused(tmp_path, f"{shard.name}.* is missing")
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"a": "../b"}}))
    refused(tmp_path, "outside the model's folder")


@pytest.fixture(params=["m.gguf", "model.safetensors", "config.json"])
def small_file(request, tmp_path):
    if request.param == "m.gguf":
        return write_gguf(tmp_path / request.param, metadata={"a": ["b", "c"], "d": [1, 2]}, **SMALLEST)
    return write_folder(tmp_path, **SMALLEST) / request.param


def test_a_file_that_is_cut_anywhere(small_file):
    data = small_file.read_bytes()
    for length in [*range(0, len(data), 17), len(data) - 1]:
        small_file.write_bytes(data[:length])
        refused(small_file, small_file.name)


@pytest.mark.filterwarnings("error")
def test_a_damaged_header_loads_or_gets_one_line(small_file):
    data, rng, refusals = small_file.read_bytes(), np.random.default_rng(0), []
    for at in rng.integers(0, min(len(data), 1400), 200):
        small_file.write_bytes(data[:at] + bytes([rng.choice([0, 255, data[at] ^ 1])]) + data[at + 1 :])
        try:
            open_model(small_file)
        except ModelError as error:
            refusals.append(str(error))
    assert len(refusals) > 100
    assert [line for line in refusals if "\n" in line or len(line) > 1500] == []
