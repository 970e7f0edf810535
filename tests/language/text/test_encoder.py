import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import tinyinfer as ti
from tests.language.text.vocabularies import byte_level, sentencepiece, texts, tokenizer_of
from tinyinfer.language.text import encoder

RUNS = ["▁" * count for count in range(1, 31)]  # some of them long tokens


@pytest.mark.parametrize("make", [byte_level, sentencepiece, lambda: sentencepiece(RUNS)])
def test_a_model_of_only_the_texts_tokens_gives_what_the_whole_one_does(make):
    fresh, prepared = tokenizer_of(make()), tokenizer_of(make())
    prepared.prepare()
    for text in [*texts(100), *(" " * count + "the" for count in range(70))]:
        assert fresh.encode(text) == prepared.encode(text)


def test_threads_share_one_as_it_changes_to_the_whole_model(monkeypatch):
    prompts = texts(200)
    want = list(map(tokenizer_of(byte_level()).encode, prompts))
    monkeypatch.setattr(encoder, "_MAX_CHARACTERS_IN_PARTS", sum(map(len, prompts)) // 2)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(tokenizer_of(byte_level()).encode, prompts)) == want


def test_without_the_library_the_extra_is_named(monkeypatch):
    metadata = sentencepiece()
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(ti.UnsupportedError, match=r"tinyinfer\[llm\]"):
        tokenizer_of(metadata)
