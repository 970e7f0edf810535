import pytest

import tinyinfer as ti
from tests.language.text.vocabularies import byte_level, sentencepiece, spelled, texts, tokenizer_of
from tinyinfer.language.text import end_tokens
from tinyinfer.language.text.from_gguf import FAMILIES


@pytest.mark.parametrize("pre", FAMILIES)
def test_byte_level_text_comes_back(pre):
    tokenizer = tokenizer_of(byte_level(pre))
    for text in ["", "<|im_start|>a<think>[PAD1]", *texts(30)]:
        assert tokenizer.decode(tokenizer.encode(text)) == text


@pytest.mark.parametrize(
    ("pre", "words"),
    [
        ("gpt-2", ["The", "'", "REtheThe", " 20241", ".", "\n", "/"]),
        ("smollm", ["The", "'", "REtheThe", " ", *"20241", ".", "\n", "/"]),
        ("llama-bpe", ["The", "'RE", "theThe", " ", "202", "41", ".\n", "/"]),
        ("qwen2", ["The", "'RE", "theThe", " ", *"20241", ".\n", "/"]),
        ("tekken", ["The", "'REthe", "The", " ", *"20241", ".\n/"]),
        ("gpt-4o", ["The'RE", "the", "The", " ", "202", "41", ".\n/"]),
    ],
)
def test_each_family_splits_in_its_own_way(pre, words):
    # Any stretch of the text merges into one token, so the tokens are the words.
    text = "".join(words).replace(" ", "Ġ").replace("\n", "Ċ")
    tokens = sorted({text[start:end] for end in range(len(text) + 1) for start in range(end)}, key=len)
    merges = [f"{token[:cut]} {token[cut:]}" for token in tokens for cut in range(1, len(token))]
    keys = {"tokens": tokens, "token_type": [1] * len(tokens), "merges": merges, "add_bos_token": False}
    tokenizer = tokenizer_of(byte_level(pre, **keys))
    assert [tokenizer.piece(token).decode() for token in tokenizer.encode("".join(words))] == words


def test_only_some_families_take_whole_words_and_add_bos():
    assert spelled(byte_level(), tokenizer_of(byte_level()).encode(" unmerged")) == [
        "<|endoftext|>",
        "Ġunmerged",
    ]
    assert spelled(byte_level(), tokenizer_of(byte_level("dbrx")).encode(" unmerged"))[:2] == ["Ġ", "u"]


@pytest.mark.parametrize(
    ("keys", "text", "want"),
    [
        ({}, "the hi", "<s> ▁the ▁hi"),
        ({}, " é", "<s> ▁▁ <0xC3> <0xA9>"),
        ({}, "a<b>b</s>hi", "<s> ▁ a <b> ▁ b </s> ▁hi"),
        ({"add_space_prefix": False}, "the<b>hi hi", "<s> t he <b> h i ▁hi"),
        ({"add_bos_token": False, "add_eos_token": True}, "hi", "▁hi </s>"),
    ],
)
def test_sentencepiece(keys, text, want):
    metadata = sentencepiece(**keys)
    assert spelled(metadata, tokenizer_of(metadata).encode(text)) == want.split()


def test_spaces_of_equal_score_merge_from_the_left():
    metadata = sentencepiece(["▁" * count for count in range(1, 5)], add_bos_token=False)
    metadata["tokenizer.ggml.scores"] = [-1e9] * len(metadata["tokenizer.ggml.tokens"])
    assert spelled(metadata, tokenizer_of(metadata).encode(" " * 5)) == ["▁▁▁▁", "▁▁"]


def test_phi_3_swallows_white_space_after_its_tokens():
    metadata = sentencepiece() | {"general.name": "Phi3"}
    tokens = tokenizer_of(metadata).encode("<|user|>\n hi<|end|>\n")
    assert spelled(metadata, tokens) == ["<s>", "<|user|>", "▁hi", "<|end|>"]


def test_gemmas_turns_in_a_file_that_types_them_as_text_and_states_no_space_prefix():
    pieces = ("▁", "h", "i", "hi", "▁hi", "<start_of_turn>", "<end_of_turn>")
    template = "{{ bos_token }}<start_of_turn>{{ messages[0].content }}<end_of_turn>"
    metadata = sentencepiece(pieces, template) | {"general.architecture": "gemma3"}
    tokens = tokenizer_of(metadata).encode_chat([{"role": "user", "content": "hi hi"}])
    assert spelled(metadata, tokens) == ["<s>", "<start_of_turn>", "hi", "▁hi", "<end_of_turn>"]


def test_end_tokens():
    assert end_tokens(byte_level(eos_token_id=7, eot_token_id=8, eom_token_id=9), None) == {0, 2, 7, 8, 9}
    assert sorted(spelled(sentencepiece(), end_tokens(sentencepiece(), None))) == ["</s>", "<|end|>"]


@pytest.mark.parametrize("keys", [{}, {"tokenizer.ggml.model": "no_vocab"}, {"tokenizer.ggml.model": "none"}])
def test_no_vocabulary(keys):
    assert tokenizer_of(keys) is None
    assert end_tokens(keys, None) == set()
    assert end_tokens(keys | {"tokenizer.ggml.eos_token_id": 5}, None) == {5}


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ({"pre": "chameleon"}, ti.UnsupportedError, "'chameleon'"),
        ({"pre": "default"}, ti.UnsupportedError, "'default'"),
        ({"pre": ""}, ti.UnsupportedError, "tokenizer.ggml.pre"),
        ({"model": "bert"}, ti.UnsupportedError, "'bert'"),
        ({"tokens": 3}, ti.ModelError, "tokens is not valid"),
        ({"token_type": [1]}, ti.ModelError, "token_type has 1 values"),
        ({"merges": []}, ti.ModelError, "merges is missing"),
        ({"bos_token_id": 99_999}, ti.ModelError, "bos_token_id is 99999"),
    ],
)
def test_refused(keys, error, message):
    with pytest.raises(error, match=message):
        tokenizer_of(byte_level(**keys))
