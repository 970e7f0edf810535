"""transformers defines what config.json means."""

import json

import numpy as np
import pytest

from tests.language.tiny_models import write_folder
from tinyinfer.language.files.architectures import MODEL_TYPES
from tinyinfer.language.files.folder_config import folder_config, read_settings

pytestmark = pytest.mark.full

TOKENS = np.random.default_rng(0).integers(0, 256, 64).tolist()
SHORT, LONG = np.random.default_rng(1).uniform(1, 8, (2, 8)).tolist()
ORIGINAL = "original_max_position_embeddings"
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    ORIGINAL: 32,
}
YARN = {"type": "yarn", "factor": 4.0, ORIGINAL: 64}
LINEAR = {"rope_type": "linear", "factor": 8.0}
LOCAL, GLOBAL = "sliding_attention", "full_attention"


def longrope(pairs=8, **keys):
    return {"type": "longrope", "short_factor": SHORT[:pairs], "long_factor": LONG[:pairs], **keys}


CASES = {
    "llama": ("llama", {}),
    "llama with biases": (
        "llama",
        {"attention_bias": True, "mlp_bias": True, "head_dim": 24, "format": "F16"},
    ),
    "llama ignores a window": ("llama", {"sliding_window": 8, "hidden_act": "gelu_new"}),
    "llama 3": (
        "llama",
        {"rope_scaling": LLAMA3, "tie_word_embeddings": True, "format": "BF16", "shards": 3},
    ),
    "linear": ("llama", {"rope_parameters": LINEAR | {"rope_theta": 500}}),
    "mistral": ("mistral", {}),
    "ministral": ("mistral", {"layer_types": [LOCAL, GLOBAL], "head_dim": 16}),
    "smollm3": ("smollm3", {"use_sliding_window": True, "sliding_window": 8}),
    "smollm3 with a list": ("smollm3", {"no_rope_layers": [0, 1, 1, 0]}),
    "qwen2": ("qwen2", {"sliding_window": 8, "max_window_layers": 1}),
    "qwen2 with a window": (
        "qwen2",
        {"sliding_window": 8, "max_window_layers": 1, "use_sliding_window": True},
    ),
    "qwen3": ("qwen3", {"attention_bias": True}),
    "yarn": ("qwen3", {"rope_scaling": YARN}),
    "yarn, tuned": ("qwen2", {"rope_scaling": YARN | {"beta_fast": 4, "beta_slow": 0.5, "truncate": False}}),
    "yarn with scales": ("llama", {"rope_scaling": YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}}),
    "yarn with a magnitude": (
        "llama",
        {"rope_scaling": {"type": "yarn", "factor": 2, "attention_factor": 0.8}},
    ),
    "gemma3": ("gemma3", {"rope_scaling": LINEAR, "rope_local_base_freq": 500, "query_pre_attn_scalar": 20}),
    "gemma3 with caps": ("gemma3", {"final_logit_softcapping": 2.0, "attn_logit_softcapping": 1.0}),
    "phi3": ("phi3", {"sliding_window": 24}),
    "longrope, short": ("phi3", {"rope_scaling": longrope(type="su", **{ORIGINAL: 128}), ORIGINAL: 128}),
    "longrope, long and partial": (
        "phi3",
        {"rope_scaling": longrope(6), "partial_rotary_factor": 0.75, ORIGINAL: 32},
    ),
}


def load(folder):
    import torch
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")


def logits_of(model):
    import torch

    with torch.no_grad():
        return model(torch.tensor([TOKENS])).logits[0].numpy()


@pytest.fixture
def check(check_logits):
    return lambda folder, want: check_logits(folder, 96, TOKENS, want, 1e-5)


@pytest.mark.parametrize(("kind", "settings"), CASES.values(), ids=CASES)
def test_logits_are_transformers(tmp_path, check, kind, settings):
    model = load(folder := write_folder(tmp_path / "written", kind, **settings))
    check(folder, want := logits_of(model))
    model.save_pretrained(tmp_path / "saved", max_shard_size="200KB")  # in today's spelling
    check(tmp_path / "saved", want)


@pytest.mark.parametrize("save_original_format", [True, False])
def test_gemma_3_is_read_without_its_image_encoder(tmp_path, check, save_original_format):
    from transformers import Gemma3Config, Gemma3ForConditionalGeneration

    text = load(write_folder(tmp_path / "text", "gemma3"))
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = Gemma3ForConditionalGeneration(Gemma3Config(text_config=text.config, vision_config=vision)).eval()
    model.model.language_model.load_state_dict(text.model.state_dict())
    model.save_pretrained(tmp_path / "both", save_original_format=save_original_format)
    check(tmp_path / "both", logits_of(model))


def test_an_output_that_differs_from_the_embedding_is_not_tied(tmp_path, check):
    folder = write_folder(tmp_path)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": True}))
    check(folder, logits_of(load(folder)))


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_absent_keys_have_transformers_defaults(model_type):
    from transformers import AutoConfig

    def read(document):
        kind, settings = read_settings(document)
        config = folder_config(kind, settings, settings.max_position_embeddings)
        return config, settings.tie_word_embeddings, settings.attention_bias, settings.mlp_bias

    assert read({"model_type": model_type}) == read(AutoConfig.for_model(model_type).to_dict())
