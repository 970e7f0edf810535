import json

import pytest

import tinyinfer as ti
from tests.language.text.vocabularies import AWKWARD, texts, write_folder
from tinyinfer.language.text import end_tokens, load_tokenizer

HELLO = [{"role": "user", "content": "hello"}]


def test_it_tokenizes_as_the_library_does(tmp_path):
    library, tokenizer = write_folder(tmp_path), load_tokenizer({}, tmp_path)
    for text in texts(150, [*AWKWARD, "<|im_end|>", "<think>", "<mask>", "e\u0301"]):
        assert tokenizer.encode(text) == (tokens := library.encode(text).ids)
        assert tokenizer.decode(tokens) == library.decode(tokens[1:], skip_special_tokens=False)


def test_the_config_adds_tokens_and_changes_them(tmp_path):
    added = {"2": {"content": "<|im_end|>", "rstrip": True}, "9000": {"content": "<new>"}}
    write_folder(tmp_path, {"added_tokens_decoder": added})
    assert load_tokenizer({}, tmp_path).encode("<|im_end|> \n<new>") == [0, 2, 9000]


def test_where_the_template_comes_from(tmp_path):
    def prompt():
        tokenizer = load_tokenizer({}, tmp_path)
        return b"".join(map(tokenizer.piece, tokenizer.encode_chat(HELLO))).decode()

    named = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "a{{ eos_token }}"}]
    write_folder(tmp_path, {"chat_template": named})
    assert prompt() == "a<|im_end|>"
    write_folder(tmp_path, {"chat_template": named, "eos_token": None})
    (tmp_path / "special_tokens_map.json").write_text('{"eos_token": "<think>", "bos_token": "unused"}')
    assert prompt() == "a<think>"
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (tmp_path / "chat_template.jinja").write_bytes("{{ bos_token }}é\r\nb\r\n".encode(encoding))
        assert prompt() == "<|endoftext|>é\nb"


def test_end_tokens(tmp_path):
    assert load_tokenizer({}, tmp_path) is None
    assert end_tokens({}, tmp_path) == set()
    (tmp_path / "config.json").write_text('{"eos_token_id": 5}')
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [6, 7]}', "utf-8-sig")
    assert end_tokens({}, tmp_path) == {5, 6, 7}
    write_folder(tmp_path, {"eos_token": "<|im_start|>"})
    assert end_tokens({}, tmp_path) == {0, 1, 2, 5, 6, 7}


@pytest.mark.parametrize(
    ("stages", "error", "message"),
    [
        ({"model": {"type": "Unigram", "vocab": [["a", 0.0]]}}, ti.UnsupportedError, "Unigram"),
        ({"model": {"end_of_word_suffix": "</w>"}}, ti.UnsupportedError, "end_of_word_suffix"),
        ({"pre_tokenizer": {"type": "Whitespace"}}, ti.UnsupportedError, "neither byte-level"),
        ({"post_processor": {"type": "BertProcessing"}}, ti.UnsupportedError, "BertProcessing"),
        ({"post_processor": {"type": "TemplateProcessing"}}, ti.ModelError, "not valid"),
        ({"normalizer": {"type": "Unheard"}}, ti.ModelError, "not valid"),
        ({"model": {"vocab": {"a": -1}}}, ti.ModelError, "vocab"),
        ({"added_tokens": 1}, ti.ModelError, "added_tokens"),
    ],
)
def test_refused(tmp_path, stages, error, message):
    write_folder(tmp_path, **stages)
    with pytest.raises(error, match=message):
        load_tokenizer({}, tmp_path)


def test_a_cut_file(tmp_path):
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": {"vocab": {"a": 0}}})[:-5])
    with pytest.raises(ti.ModelError, match=r"tokenizer\.json.*truncated"):
        load_tokenizer({}, tmp_path)


def test_an_older_kind_of_file_is_not_taken_for_no_vocabulary(tmp_path):
    (tmp_path / "tokenizer.model").touch()
    with pytest.raises(ti.UnsupportedError, match=r"tokenizer\.model but no tokenizer\.json"):
        load_tokenizer({}, tmp_path)
