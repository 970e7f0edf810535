"""Writes tiny language models with seeded weights, without torch.

    write_gguf(tmp_path / "m.gguf", "gemma3", "Q4_K", vocabulary=True)
    write_folder(tmp_path / "m", "qwen2", "BF16", shards=3, num_hidden_layers=1)

Further keywords are keys of config.json. Given the same ones, both write the same model in F32.
"""

import json
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from ml_dtypes import bfloat16
from safetensors.numpy import save_file

FORMATS = ("F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1")
FORMATS += ("Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS")
# For each kind of model, its architecture in GGUF and what sets its config.json apart.
KINDS = {
    "llama": ("llama", {}),
    "mistral": ("llama", {"sliding_window": 24}),
    "smollm3": ("smollm3", {"num_hidden_layers": 4, "tie_word_embeddings": True}),
    "qwen2": ("qwen2", {}),
    "qwen3": ("qwen3", {"head_dim": 32}),
    "gemma3": (
        "gemma3",
        {
            "model_type": "gemma3_text",
            "head_dim": 32,
            "query_pre_attn_scalar": 32,
            "sliding_window": 16,
            "sliding_window_pattern": 2,
            "rope_theta": 1e6,
            "tie_word_embeddings": True,
        },
    ),
    "phi3": ("phi3", {}),
}
# The vocabulary: token b is the byte b, then come the special tokens, and then what the merges make.
SPECIAL_TOKENS = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")
BOS, EOS = 256, 258
MERGES = (("h", "e"), ("t", "he"), ("Ġ", "the"), ("i", "n"), ("Ġ", "a"))
VOCABULARY_SIZE = 256 + len(SPECIAL_TOKENS) + len(MERGES)
CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m['role'] }}\n{{ m['content'] }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# The formats that `gguf` cannot pack: where a block's float16 scales lie, in ratios that centre the values.
_SCALES = {
    "Q2_K": {80: 1, 82: 1.5},
    "Q3_K": {108: 1},
    "Q4_K": {0: 1, 2: 7.5},
    "Q5_K": {0: 1, 2: 15.5},
    "Q6_K": {208: 1},
    "IQ4_NL": {0: 1},
    "IQ4_XS": {0: 1},
}


def tiny_config(kind="llama", width=64, **settings):
    return {
        "model_type": kind,
        "vocab_size": VOCABULARY_SIZE,
        "hidden_size": width,
        "intermediate_size": 2 * width,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 256,
        "rms_norm_eps": 1e-5,
        "rope_theta": 1e4,
        "tie_word_embeddings": False,
        **dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id")),
        **KINDS[kind][1],
        **settings,
    }


def tiny_weights(kind, config, seed=0):
    """float32, by transformers' names."""
    rng, weights = np.random.default_rng(seed), {}
    width, hidden, head = config["hidden_size"], config["intermediate_size"], _head_size(config)
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head

    def linear(name, rows, columns, bias=False):
        weights[f"{name}.weight"] = rng.standard_normal((rows, columns), np.float32) / columns**0.5
        if bias:
            weights[f"{name}.bias"] = 0.2 * rng.standard_normal(rows, np.float32)

    def norm(name, size):
        weights[f"{name}.weight"] = 0.2 * rng.standard_normal(size, np.float32) + (kind != "gemma3")

    linear("model.embed_tokens", config["vocab_size"], width)
    for n in range(config["num_hidden_layers"]):
        layer, bias = f"model.layers.{n}", config.get("attention_bias")
        if kind == "phi3":
            products, gates = {"qkv": queries + 2 * keys}, {"gate_up": 2 * hidden}
        else:
            products, gates = {"q": queries, "k": keys, "v": keys}, {"gate": hidden, "up": hidden}
        for name, rows in products.items():
            linear(f"{layer}.self_attn.{name}_proj", rows, width, bias or kind == "qwen2")
        linear(f"{layer}.self_attn.o_proj", width, queries, bias)
        for name, rows in gates.items():
            linear(f"{layer}.mlp.{name}_proj", rows, width, config.get("mlp_bias"))
        linear(f"{layer}.mlp.down_proj", width, hidden, config.get("mlp_bias"))
        for name in ["input", "post_attention"] + ["pre_feedforward", "post_feedforward"] * (
            kind == "gemma3"
        ):
            norm(f"{layer}.{name}_layernorm", width)
        for name in "qk" * (kind in ("qwen3", "gemma3")):
            norm(f"{layer}.self_attn.{name}_norm", head)
    norm("model.norm", width)
    if not config["tie_word_embeddings"]:
        linear("lm_head", config["vocab_size"], width)
    return weights


def write_folder(
    path,
    kind="llama",
    format="F32",
    *,
    shards=1,
    vocabulary=False,
    chat_template=CHAT_TEMPLATE,
    generation_config=None,
    edit=None,
    seed=0,
    **settings,
):
    """`edit` may change the dict of weights before it is saved. Returns the folder."""
    (path := Path(path)).mkdir(parents=True, exist_ok=True)
    config = tiny_config(
        kind, **({"bos_token_id": BOS, "eos_token_id": EOS} if vocabulary else {}) | settings
    )
    dtype = {"F32": np.float32, "F16": np.float16, "BF16": bfloat16}[format]
    weights = {name: x.astype(dtype) for name, x in tiny_weights(kind, config, seed).items()}
    if edit:
        edit(weights)
    documents = {"config.json": config, "generation_config.json": generation_config}
    if shards == 1:
        save_file(weights, path / "model.safetensors", {"format": "pt"})
    else:
        files = {
            name: f"model-{n % shards + 1:05}-of-{shards:05}.safetensors" for n, name in enumerate(weights)
        }
        for file in set(files.values()):
            save_file({name: x for name, x in weights.items() if files[name] == file}, path / file)
        documents["model.safetensors.index.json"] = {"metadata": {}, "weight_map": files}
    if vocabulary:
        _tokenizer().save(str(path / "tokenizer.json"))
        special = {"bos_token": tokens()[BOS], "eos_token": tokens()[EOS]}
        documents["tokenizer_config.json"] = special | (
            {"chat_template": chat_template} if chat_template else {}
        )
    for name, document in documents.items():
        if document is not None:
            (path / name).write_text(json.dumps(document), encoding="utf-8")
    return path


def write_gguf(
    path,
    kind="llama",
    format="F32",
    *,
    parts=1,
    vocabulary=False,
    chat_template=CHAT_TEMPLATE,
    metadata=None,
    edit=None,
    seed=0,
    **settings,
):
    """`metadata` adds keys, in which "{arch}" is filled in; None removes one. `edit` may change the dict of
    float32 tensors before matrices are packed. Returns the file, or its first part."""
    architecture = KINDS[kind][0]
    config = tiny_config(kind, max(64, gguf.GGML_QUANT_SIZES[Type[format]][0]), **settings)
    tensors = _gguf_tensors(architecture, config, tiny_weights(kind, config, seed))
    if edit:
        edit(tensors)
    keys = _gguf_keys(config) | (_gguf_vocabulary(chat_template) if vocabulary else {}) | (metadata or {})
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=-(-len(tensors) // parts) * (parts > 1))
    for key, value in keys.items():
        if value is not None:
            value_type = (
                gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
            )
            writer.add_key_value(key.format(arch=architecture), value, value_type)
    rng = np.random.default_rng(seed)
    for name, x in tensors.items():
        if x.ndim == 2:
            writer.add_tensor(name, packed(x, format, rng), raw_dtype=Type[format])
        else:
            writer.add_tensor(name, x)
    save(writer)
    return writer.format_shard_names(Path(path))[0]


def save(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def interleaved(rows, head_size):
    """Queries' or keys' rows as GGUF's Llama has them, with the two that turn together as neighbours."""
    return rows.reshape(-1, 2, head_size // 2, *rows.shape[1:]).swapaxes(1, 2).reshape(rows.shape)


def packed(matrix, format, rng):
    """uint8 [rows, bytes]. In a format that `gguf` cannot pack, random blocks with the matrix's spread."""
    if format not in _SCALES:
        return gguf.quantize(matrix, Type[format]).view(np.uint8)
    per_block, block_bytes = gguf.GGML_QUANT_SIZES[Type[format]]
    blocks = rng.integers(0, 256, (matrix.size // per_block, block_bytes), np.uint8)
    sizes = rng.uniform(0.5, 1.5, (len(blocks), 1))

    def set_scales(factor):
        for offset, ratio in _SCALES[format].items():
            blocks[:, offset : offset + 2] = (sizes * factor * ratio).astype(np.float16).view(np.uint8)

    set_scales(1)
    set_scales(matrix.std() / gguf.dequantize(blocks, Type[format]).std())
    return blocks.reshape(len(matrix), -1)


def tokens():
    """As byte-level BPE spells them: a byte that does not print has a character from U+0100 on."""
    hidden = [byte for byte in range(256) if byte <= 32 or 127 <= byte <= 160 or byte == 173]
    characters = [chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in range(256)]
    return [*characters, *SPECIAL_TOKENS, *map("".join, MERGES)]


def _tokenizer():
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    tokenizer = Tokenizer(models.BPE({token: n for n, token in enumerate(tokens())}, list(MERGES)))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(list(SPECIAL_TOKENS))
    return tokenizer


def _head_size(config):
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def _gguf_tensors(architecture, config, weights):
    number = next(number for number, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names, tensors = gguf.get_tensor_name_map(number, config["num_hidden_layers"]), {}
    for name, x in weights.items():
        if architecture in ("llama", "smollm3") and name.split(".")[-2] in ("q_proj", "k_proj"):
            x = interleaved(x, _head_size(config))
        if architecture == "gemma3" and name.endswith("norm.weight"):
            x = x + 1
        tensors[names.get_name(name, (".weight", ".bias"))] = x
    return tensors


def _gguf_keys(config):
    head = _head_size(config)
    return {
        "{arch}.vocab_size": config["vocab_size"],
        "{arch}.context_length": config["max_position_embeddings"],
        "{arch}.embedding_length": config["hidden_size"],
        "{arch}.feed_forward_length": config["intermediate_size"],
        "{arch}.block_count": config["num_hidden_layers"],
        "{arch}.attention.head_count": config["num_attention_heads"],
        "{arch}.attention.head_count_kv": config["num_key_value_heads"],
        "{arch}.attention.key_length": head,
        "{arch}.attention.value_length": head,
        "{arch}.attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "{arch}.attention.sliding_window": config.get("sliding_window"),
        "{arch}.attention.sliding_window_pattern": config.get("sliding_window_pattern"),
        "{arch}.final_logit_softcapping": config.get("final_logit_softcapping"),
        "{arch}.rope.freq_base": float(config["rope_theta"]),
        "{arch}.rope.dimension_count": int(head * config.get("partial_rotary_factor", 1)),
        "tokenizer.ggml.model": "no_vocab",
    }


def _gguf_vocabulary(chat_template):
    kinds = [gguf.TokenType.CONTROL if each in SPECIAL_TOKENS else gguf.TokenType.NORMAL for each in tokens()]
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.tokens": tokens(),
        "tokenizer.ggml.token_type": [int(kind) for kind in kinds],
        "tokenizer.ggml.merges": [" ".join(pair) for pair in MERGES],
        "tokenizer.ggml.bos_token_id": BOS,
        "tokenizer.ggml.eos_token_id": EOS,
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.chat_template": chat_template,
    }
