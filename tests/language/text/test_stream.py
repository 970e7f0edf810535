import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinyinfer as ti
from tests.language.text.vocabularies import byte_level, sentencepiece, texts, tokenizer_of
from tinyinfer.language.text import TextStream


@pytest.fixture(scope="module", params=[byte_level, sentencepiece])
def tokenizer(request):
    return tokenizer_of(request.param(add_bos_token=False))


def pieces(stream, tokens):
    return [*map(stream.push, tokens), stream.finish()]


def test_the_pieces_add_up_to_the_text(tokenizer):
    for text in texts(100):
        assert "".join(pieces(TextStream(tokenizer, [], []), tokenizer.encode(text))) == text


@given(st.text("ab 🙂", max_size=20), st.lists(st.text("ab🙂", min_size=1, max_size=4), max_size=3))
def test_it_ends_before_a_stop_string(tokenizer, text, stops):
    stream, tokens = TextStream(tokenizer, [], stops), tokenizer.encode(text)
    shown = "".join(pieces(stream, tokens))
    assert stream.stopped == any(stop in text for stop in stops)
    assert not any(stop in shown for stop in stops)
    assert text.startswith(tuple(shown + stop for stop in stops)) if stream.stopped else shown == text


def test_it_holds_back_only_what_may_be_a_stop_string():
    tokenizer = tokenizer_of(sentencepiece(["▁", *"abc"], add_bos_token=False, add_space_prefix=False))
    stream = TextStream(tokenizer, [], ["aab"])
    assert pieces(stream, tokenizer.encode("caaacéa")) == ["c", "", "", "a", "aac", "", "é", "", "a"]


def test_the_first_word_keeps_its_space_only_after_text():
    tokenizer = tokenizer_of(sentencepiece())
    word = tokenizer.encode("hi")[-1]
    assert TextStream(tokenizer, tokenizer.encode("the"), []).push(word) == " hi"
    for prompt in ([], tokenizer.encode("the<|end|>")):
        assert pieces(TextStream(tokenizer, prompt, []), [1, word, word]) == ["", "hi", " hi", ""]


def test_it_hides_special_tokens_and_padding():
    tokenizer = tokenizer_of(byte_level())
    tokens = [*tokenizer.encode("<think>a<|im_start|>b"), 99_999]
    assert "".join(pieces(TextStream(tokenizer, [], []), tokens)) == "<think>ab"


def test_a_character_cut_by_the_prompt_or_by_the_end():
    tokenizer = tokenizer_of(sentencepiece())
    tokens = tokenizer.encode("🙂🙂")
    assert pieces(TextStream(tokenizer, tokens[:5], []), tokens[5:8]) == ["🙂", "", "", "\ufffd"]


@pytest.mark.parametrize("stop", ["", 5])
def test_a_bad_stop_string(tokenizer, stop):
    with pytest.raises(ti.InputError, match="stop string"):
        TextStream(tokenizer, [], [stop])
