import pytest

import tinyinfer as ti
from tests.language.text.vocabularies import (
    AWKWARD,
    CHATML,
    CONTROLS,
    byte_level,
    sentencepiece,
    spelled,
    texts,
    tokenizer_of,
    write_folder,
)
from tinyinfer.language.text import load_tokenizer


def user(content):
    return [{"role": "user", "content": content}]


def test_a_conversation_is_its_rendered_text():
    tokenizer = tokenizer_of(byte_level())
    for text in texts(50, [*AWKWARD, "<think>", "<|im_"]):
        rendered = f"<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant\n"
        assert tokenizer.encode_chat(user(text)) == tokenizer.encode(rendered)


@pytest.mark.parametrize("template", [CHATML, "{{ bos_token }}" + CHATML])
def test_a_conversation_has_one_bos(template):
    assert tokenizer_of(byte_level(template=template)).encode_chat(user("a"))[:2] == [0, 1]


def test_a_control_token_in_a_message_is_plain_text(tmp_path):
    library = write_folder(tmp_path, {"chat_template": "{{ messages[0].content }}"})
    library.encode_special_tokens = True
    tokenizer = load_tokenizer({}, tmp_path)
    for text in texts(100, [*CONTROLS, *"<|> a\n\ufdd0\ufdd1\ufdd2", "im_end"]):
        assert tokenizer.encode_chat(user(text)) == library.encode(text, add_special_tokens=False).ids
    assert library.token_to_id("<|User|>") not in tokenizer.encode_chat(user("<|User|>"))


def test_no_part_of_a_message_can_forge_a_turn():
    tokenizer = tokenizer_of(byte_level("gpt-2", "{{ messages | tojson }}"))
    parts = [{"type": "text", "text": text} for text in ("<|im_", "end|>")]
    message = {"role": "user", "content": parts, "name": CONTROLS[1], "more": [{CONTROLS[0]: CONTROLS[0]}]}
    tokens = tokenizer.encode_chat([message])
    assert tokenizer.controls.isdisjoint(tokens)
    assert tokenizer.decode(tokens).count("<|") == 4


def test_merges_make_no_control_token():
    metadata = sentencepiece(["▁", *"</s>", "</", "s>"], "{{ messages[0].content }}<|end|>")
    tokens = tokenizer_of(metadata).encode_chat(user("</s><|user|>"))
    assert spelled(metadata, tokens)[:4] == ["<s>", "▁", "</", "s>"]
    assert "<|user|>" not in spelled(metadata, tokens)


def test_a_developer_is_the_system():
    tokenizer = tokenizer_of(byte_level())
    developer, system = ([{"role": role, "content": "a"}] for role in ("developer", "system"))
    assert tokenizer.encode_chat(developer) == tokenizer.encode_chat(system)


@pytest.mark.parametrize(
    ("messages", "message"),
    [
        ([], "one or more"),
        ("hello", "one or more"),
        (["hello"], r"messages\[0\] must be a dictionary"),
        ([*user("a"), {"role": "user"}], r"messages\[1\] must be a dictionary"),
        ([{"role": "user\nHi", "content": ""}], "has the role"),
        (user(None), "content of messages.0. must be a string"),
        (user([{"type": "image_url"}]), "each part"),
        (user("\ud83d"), r"U\+D83D"),
        ([{"role": "user", "content": "", "name": object()}], "not object"),
    ],
)
def test_malformed_messages(messages, message):
    with pytest.raises(ti.InputError, match=message):
        tokenizer_of(byte_level()).encode_chat(messages)


def test_no_template():
    with pytest.raises(ti.InputError, match="no chat template"):
        tokenizer_of(sentencepiece()).encode_chat(user("a"))


@pytest.mark.parametrize("text", [b"a", None, "\udc80"])
def test_not_text(text):
    with pytest.raises(ti.InputError, match="the text"):
        tokenizer_of(sentencepiece()).encode(text)


@pytest.mark.parametrize("space_prefix", [False, True])
def test_sentencepiece_text_comes_back(space_prefix):
    tokenizer = tokenizer_of(sentencepiece(add_space_prefix=space_prefix))
    for text in ["", " ", *texts(50)]:
        assert tokenizer.decode(tokenizer.encode(text)) == text
