import json
import socket

import jsonschema
import numpy as np
import pytest

import tinyinfer as ti
from tests.language.text.vocabularies import byte_level, sentencepiece, tokenizer_of
from tinyinfer.language.text import JsonConstraint

SIZE, ENDS = 2601, {0, 2}  # more tokens than either vocabulary has
SCHEMA = {
    "type": "object",
    "properties": {
        "név": {"type": "string", "maxLength": 5},
        "sizes": {"type": "array", "items": {"$ref": "#/$defs/size"}, "maxItems": 3},
    },
    "required": ["név", "sizes"],
    "additionalProperties": False,
    "$defs": {"size": {"type": "integer", "minimum": -5, "maximum": 40}},
}


@pytest.fixture(scope="module", params=[byte_level, sentencepiece])
def tokenizer(request):
    return tokenizer_of(request.param(add_bos_token=False, add_space_prefix=False))


def allowed(constraint):
    mask = constraint.allowed()
    assert (mask.dtype, mask.shape) == (np.uint32, (82,))
    return [token for token in range(82 * 32) if mask[token // 32] >> token % 32 & 1]


def after(tokenizer, schema, text):
    constraint = JsonConstraint(tokenizer, SIZE, ENDS, schema)
    for token in tokenizer.encode(text):
        constraint.accept(token)
    return constraint


def test_any_allowed_tokens_make_a_valid_reply(tokenizer):
    rng = np.random.default_rng(0)
    for _ in range(5):
        constraint, tokens = after(tokenizer, SCHEMA, ""), []
        while not constraint.is_complete:
            tokens.append(int(rng.choice(allowed(constraint))))
            constraint.accept(tokens[-1])
        jsonschema.validate(json.loads(tokenizer.decode(tokens)), SCHEMA)
        assert set(allowed(constraint)) == ENDS


def test_a_string_takes_no_control_token_and_no_padding(tokenizer):
    tokens = allowed(after(tokenizer, {"type": "string"}, '"a'))
    assert tokens and tokenizer.controls.isdisjoint(tokens) and all(map(tokenizer.piece, tokens))


def test_a_number_may_end_or_go_on(tokenizer):
    constraint = after(tokenizer, {"type": "integer"}, "1")
    assert not constraint.is_complete and {*ENDS, *tokenizer.encode("2")} <= set(allowed(constraint))


@pytest.mark.parametrize("text", ["", "{", '{"a": ', '{"a": [1, ', "{}"])
def test_white_space_cannot_run_on(tokenizer, text):
    schema = {"type": "object", "x-guidance": {"whitespace_flexible": True}}
    assert not any(tokenizer.piece(token)[:1].isspace() for token in allowed(after(tokenizer, schema, text)))


def chain(length):
    links = {str(n): {"items": {"$ref": f"#/$defs/{n + 1}"}} for n in range(length)}
    return {"$ref": "#/$defs/0", "$defs": links | {str(length): {}}}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ("{}", "must be a dictionary"),
        ({"const": {1}}, "not JSON"),
        ({"type": "colour"}, "Invalid type: colour$"),
        ({"type": "array", "uniqueItems": True, "x-guidance": {"lenient": True}}, "uniqueItems"),
        ({"type": "string", "pattern": "(?=a)"}, "pattern is not supported: look-around"),
        ({"type": "integer", "minimum": 3, "maximum": 1}, "Unsatisfiable"),
        ({"$ref": "#/nowhere"}, "nowhere"),
        ({"$ref": "#"}, "no text can satisfy"),
        ({"const": "a" * 200_000}, "limit is 200,000"),
        ({"allOf": [{"pattern": f"a{n}"} for n in range(17)]}, "17 patterns"),
        (chain(3000), "limit is 500"),
    ],
)
def test_refused(tokenizer, schema, message):
    with pytest.raises(ti.InputError, match=message):
        JsonConstraint(tokenizer, SIZE, ENDS, schema)


def test_many_patterns_that_are_not_combined(tokenizer):
    fields = {f"k{n}": {"type": "string", "pattern": f"^a{n}$"} for n in range(50)}
    assert after(tokenizer, {"type": "object", "properties": fields}, '{"k7": "a7"}').is_complete


def test_the_longest_chain_of_references(tokenizer):
    assert after(tokenizer, chain(124), "[[]]").is_complete


def test_a_reference_to_a_url_is_not_fetched(tokenizer):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        with pytest.raises(ti.InputError, match="none is ever fetched"):
            after(tokenizer, {"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"}, "")
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_model_with_no_end_token(tokenizer):
    with pytest.raises(ti.InputError, match="no token that ends"):
        JsonConstraint(tokenizer, SIZE, set(), {})
