"""Tokens against llama.cpp's, transformers' and SentencePiece's own."""

import json
from pathlib import Path

import gguf
import pytest

from benchmarks.vocabularies import add_vocabulary
from tests.language.llama_cpp import run_tool
from tests.language.text.vocabularies import (
    AWKWARD,
    UNMARKED,
    byte_level,
    sentencepiece,
    texts,
    tokenizer_of,
    trained_sentencepiece,
)
from tinyinfer.language.text import TextStream, end_tokens, load_tokenizer
from tinyinfer.language.text.from_gguf import FAMILIES

pytestmark = pytest.mark.full

CONVERSATION = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "  Name three rivers. 你好 <b>"},
    {"role": "assistant", "content": "\nNile, 2 more.\n"},
    {"role": "user", "content": "🙂"},
]


def write(path, add):
    add(writer := gguf.GGUFWriter(path, "llama"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return {name: value.value for name, value in writer.kv_data[0].items()}


def llama_tokenize(path, text):
    (prompt := path.with_suffix(".txt")).write_bytes(text.encode())
    return json.loads(run_tool("llama-tokenize", "--model", path, "--file", prompt, "--ids", "--no-escape"))


def assert_as_llama_cpp(tmp_path, metadata, text):
    def add(writer):
        for name, value in metadata.items():
            kind = gguf.GGUFValueType.UINT32 if name.endswith("_id") else gguf.GGUFValueType.get_type(value)
            writer.add_key_value(name, value, kind)

    write(tmp_path / "v.gguf", add)
    tokenizer, want = tokenizer_of(metadata), llama_tokenize(tmp_path / "v.gguf", text)
    assert tokenizer.encode(text) == want
    tokenizer.prepare()
    assert tokenizer.encode(text) == want


@pytest.mark.parametrize("pre", FAMILIES)
def test_byte_level_against_llama_cpp(tmp_path, pre):
    # For these two llama.cpp approximates the model's pattern: it knows only ASCII's case, and no marks.
    uncased = [part for part in UNMARKED if part.isascii() or part.upper() == part.lower()]
    parts = uncased if pre in ("tekken", "gpt-4o") else AWKWARD
    text = "<|im_end|>".join(texts(500, [*parts, "<think>", " unmerged", "[PAD1]"]))
    assert_as_llama_cpp(tmp_path, byte_level(pre), text)


@pytest.mark.parametrize(
    ("name", "keys", "parts"),
    [
        ("Llama 2", {}, AWKWARD),
        ("Gemma 3", {"add_space_prefix": False}, AWKWARD),
        ("Phi-3", {"add_bos_token": False}, UNMARKED),  # llama.cpp strips only ASCII's white space
    ],
)
def test_sentencepiece_against_llama_cpp(tmp_path, name, keys, parts):
    metadata = sentencepiece([*trained_sentencepiece()[1], "<|endoftext|>"], **keys) | {"general.name": name}
    assert_as_llama_cpp(tmp_path, metadata, "<|end|>".join(texts(500, [*parts, "<b>", "<|user|>", "<s>"])))


def test_sentencepiece_against_its_library():
    processor, pieces = trained_sentencepiece()
    tokenizer = tokenizer_of(sentencepiece(pieces))
    for text in texts(300):
        if "<s>" not in text and "<b>" not in text:
            assert tokenizer.encode(text) == processor.encode(text, add_bos=True)


@pytest.mark.parametrize("model", ["gpt2", "llama"])
def test_the_benchmarks_vocabulary(tmp_path, model):
    metadata = write(tmp_path / "v.gguf", lambda writer: add_vocabulary(writer, 5000, model))
    assert len(set(metadata["tokenizer.ggml.tokens"])) == 5000
    text = "The river rises in the hills.<|im_end|>\n"
    assert tokenizer_of(metadata).encode(text) == llama_tokenize(tmp_path / "v.gguf", text)


def assert_as_transformers(folder):
    # AutoTokenizer would drop the step of SmolLM2's file that splits digits, which llama.cpp keeps.
    from transformers import PreTrainedTokenizerFast

    theirs, ours = PreTrainedTokenizerFast.from_pretrained(folder), load_tokenizer({}, folder)
    for text in texts(300, [*AWKWARD, theirs.eos_token]):
        assert ours.encode(text) == (tokens := theirs.encode(text))
        stream = TextStream(ours, [], [])
        assert "".join(map(stream.push, tokens)) == theirs.decode(tokens, skip_special_tokens=True)
    for messages in (CONVERSATION, CONVERSATION[1:2]):
        want = theirs.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        assert ours.encode_chat(messages) == want
    assert theirs.eos_token_id in end_tokens({}, folder)


def test_smollm2_against_transformers():
    from huggingface_hub import snapshot_download

    patterns = ["config.json", "generation_config.json", "tokenizer*.json"]
    assert_as_transformers(
        Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=patterns))
    )


@pytest.mark.parametrize("kind", ["LlamaTokenizer", "GemmaTokenizer"])
def test_sentencepiece_against_transformers(tmp_path, kind):
    import transformers

    tokens = sentencepiece(trained_sentencepiece()[1])["tokenizer.ggml.tokens"][:-3]
    ids = {token: place for place, token in enumerate(tokens)}
    splits = ((token[:cut], token[cut:]) for token in tokens[259:] for cut in range(1, len(token)))
    merges = [(left, right) for left, right in splits if left in ids and right in ids]
    tokenizer = getattr(transformers, kind)(
        ids, merges, bos_token="<s>", eos_token="</s>", add_bos_token=True
    )
    tokenizer.chat_template = (
        "{{ bos_token }}{% for m in messages %}[INST] {{ m.content + eos_token }}{% endfor %}"
    )
    tokenizer.save_pretrained(tmp_path)
    assert_as_transformers(tmp_path)
