from dataclasses import astuple

import numpy as np
import pytest

from tests.language.tiny_models import tokens, write_folder, write_gguf
from tinyinfer.errors import InputError, LimitError
from tinyinfer.language.decoding import Sampling
from tinyinfer.language.files import open_model
from tinyinfer.language.files.folder_config import folder_config, read_settings


def default_context(**document):
    return folder_config(*read_settings({"model_type": "llama", **document}), None).context_length


def shape(layers, kv_heads, head, context):
    sizes = {"num_hidden_layers": layers, "num_key_value_heads": kv_heads, "head_dim": head}
    return sizes | {"max_position_embeddings": context}


@pytest.mark.parametrize(
    ("sizes", "context"),
    [
        (shape(16, 8, 64, 131072), 32768),  # Llama 3.2 1B
        (shape(32, 8, 128, 131072), 8192),  # Llama 3.1 8B
        (shape(36, 8, 128, 40960), 7168),  # Qwen3 8B
        (shape(80, 8, 128, 131072), 4096),  # Llama 3.1 70B
        (shape(32, 32, 128, 2048), 2048),  # LLaMA 7B
    ],
)
def test_the_default_context_fits_a_gibibyte(sizes, context):
    assert default_context(**sizes) == context


def test_the_default_context_keeps_longropes_short_factors():
    longrope = {"type": "longrope", "short_factor": [1] * 64, "long_factor": [2] * 64}
    assert default_context(model_type="phi3", rope_scaling=longrope, **shape(32, 8, 128, 131072)) == 4096


@pytest.mark.parametrize("write", [write_gguf, write_folder])
def test_the_context_is_the_one_asked_for(tmp_path, write):
    path = write(tmp_path / "m", "mistral")
    assert open_model(path).checkpoint.config.context_length == 256
    assert open_model(path, np.int64(25)).checkpoint.config.windows == (24, 24)
    assert open_model(path, 24).checkpoint.config.windows == (None, None)
    with pytest.raises(LimitError, match=r"257 .* 256"):
        open_model(path, 257)
    for wrong in (0, -1, 1.5, "8", True):
        with pytest.raises(InputError, match="context_length must be a positive integer"):
            open_model(path, wrong)


def test_yarn_lengthens_the_context(tmp_path):
    folder = write_folder(tmp_path, rope_scaling={"rope_type": "yarn", "factor": 4})
    assert open_model(folder, 1024).checkpoint.config.context_length == 1024


@pytest.mark.parametrize(
    ("stated", "sampling"),
    [
        (None, Sampling(0.7)),
        ({"eos_token_id": 2}, Sampling(0.7)),
        ({"do_sample": True}, Sampling(1.0, 50)),
        ({"do_sample": True, "temperature": 0.6, "top_k": None, "top_p": 0.9}, Sampling(0.6, 0, 0.9)),
        ({"do_sample": False, "temperature": 0.6, "top_k": 20}, Sampling(0.0, 20)),
        ({"top_k": -1, "min_p": 0.1}, Sampling(1.0, 0, 1.0, 0.1)),
    ],
)
def test_sampling_of_a_folder(tmp_path, stated, sampling):
    assert open_model(write_folder(tmp_path, generation_config=stated)).sampling == sampling


def test_sampling_of_a_gguf(tmp_path):
    stated = {"general.sampling.temp": 0.6, "general.sampling.top_k": 20, "general.sampling.top_p": 0.95}
    assert open_model(write_gguf(tmp_path / "a.gguf")).sampling == Sampling(0.7)
    sampling = open_model(write_gguf(tmp_path / "b.gguf", metadata=stated)).sampling
    assert astuple(sampling) == pytest.approx((0.6, 20, 0.95, 0))


def test_the_keys_of_gemmas_image_encoder_change_nothing(tmp_path):
    keys = {"{arch}.mm.tokens_per_image": 256, "{arch}.vision.block_count": 27}
    plain = open_model(write_gguf(tmp_path / "a.gguf", "gemma3")).checkpoint.config
    assert open_model(write_gguf(tmp_path / "b.gguf", "gemma3", metadata=keys)).checkpoint.config == plain


def test_metadata_holds_plain_values_and_outlives_its_file(tmp_path):
    extra = {"a.floats": [0.5, 2.0], "a.flags": [True, False], "a.texts": ["", "\0", "你好", ""]}
    extra["a.controls"] = ["a", "".join(map(chr, range(32))), "b"]
    path = write_gguf(tmp_path / "m.gguf", "qwen2", vocabulary=True, metadata=extra, intermediate_size=1024)
    metadata = open_model(path).metadata
    path.write_bytes(b"")
    assert metadata["tokenizer.ggml.tokens"] == tokens()
    assert {key: metadata[key] for key in extra} == extra
    assert {type(value) for value in metadata.values()} == {str, int, float, bool, list}
    assert type(metadata["tokenizer.ggml.token_type"][0]) is int


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_that_notepad_saved(tmp_path, encoding):
    want, path = open_model(write_folder(tmp_path)).checkpoint.config, tmp_path / "config.json"
    path.write_text(path.read_text().replace(", ", ",\r\n").replace(": 64,", ": 64.0,"), encoding)
    assert open_model(tmp_path).checkpoint.config == want
