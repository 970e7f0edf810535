"""`LanguageModel`: its arguments, its text and its streams, mostly with a fake decoder."""

import json
import math
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import tinyinfer as ti
from tests.language.fake_decoder import FakeDecoder, ScriptedDecoder, logits_of, next_token, with_decoder
from tests.language.tiny_models import EOS, VOCABULARY_SIZE, write_folder, write_gguf
from tests.runtime.test_interrupts import interrupted
from tinyinfer.language.decoding import Sampling
from tinyinfer.language.files import open_model

ASK = [{"role": "user", "content": "Hi"}]
SCHEMA = {
    "type": "object",
    "properties": {"wet": {"type": "boolean"}, "kind": {"enum": ["river", "lake"]}},
    "required": ["wet", "kind"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_gguf(tmp_path_factory.mktemp("model") / "tiny.gguf", vocabulary=True)


@pytest.fixture
def decoder():
    return FakeDecoder(vocabulary=256)  # so that it samples no end token


@pytest.fixture
def lm(path, decoder):
    with with_decoder(path, decoder) as lm:
        yield lm


def saying(path, *parts):
    decoder = ScriptedDecoder()
    decoder.script = [
        token for part in parts for token in (part.encode() if isinstance(part, str) else [part])
    ]
    return with_decoder(path, decoder)


def greedy(tokens, count):
    tokens = list(tokens)
    for _ in range(count):
        tokens.append(next_token(tokens, 0, vocabulary=256))
    return tokens[-count:]


@pytest.mark.parametrize("prompt", ["xyz", [120, 121, 122], (120, 121, 122), np.arange(120, 123)])
def test_a_prompt_is_text_or_token_ids(lm, prompt):
    reply = lm.generate(prompt, max_tokens=9, temperature=0)
    assert reply.tokens == greedy(b"xyz", 9) and reply.text == lm.detokenize(reply.tokens)
    assert (reply.finish_reason, reply.prompt_tokens, reply.cached_tokens) == ("length", 3, 0)
    assert reply.first_token_seconds > 0 and reply.tokens_per_second == 8 / reply.decoding_seconds


def test_messages_go_through_the_template_and_the_next_turn_reuses_them(path):
    lm = saying(path, "Yo", EOS)
    first = lm.generate(ASK)
    assert (first.text, first.tokens, first.finish_reason) == ("Yo", [*b"Yo", EOS], "stop")
    assert first.prompt_tokens == len(lm.tokenize("<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"))
    second = lm.generate([*ASK, {"role": "assistant", "content": first.text}, *ASK])
    assert second.cached_tokens == first.prompt_tokens + 2


def test_a_stream_splits_no_character_and_shows_no_part_of_a_stop_string(path):
    stream = saying(path, "a🙂ENx END more").stream("p", stop="END")
    with pytest.raises(ti.TinyInferError, match="not finished"):
        assert stream.reply
    assert list(stream) == ["a", "🙂", "ENx", " "]
    assert (stream.reply.text, stream.reply.finish_reason) == ("a🙂ENx ", "stop")
    assert bytes(stream.reply.tokens).decode() == "a🙂ENx END"


def test_what_was_held_back_comes_at_the_end(path):
    assert saying(path, "aEN").generate("p", max_tokens=3, stop=["END"]).text == "aEN"


@pytest.mark.parametrize(
    ("length", "max_tokens", "count"), [(250, None, 6), (250, 10**30, 6), (256, 5, 0), (9, 0, 0)]
)
def test_a_reply_ends_with_the_context(lm, length, max_tokens, count):
    reply = lm.generate([1] * length, max_tokens)
    assert (len(reply.tokens), reply.finish_reason) == (count, "length")


def test_options_that_are_not_given_are_the_models_own(tmp_path, decoder):
    settings = {"do_sample": True, "temperature": 0.6, "top_k": 20, "top_p": 0.9}
    lm = with_decoder(write_folder(tmp_path / "m", generation_config=settings), decoder)
    lm.generate([1, 2], 1, top_k=0, min_p=np.float32(0.25))
    assert decoder.made("read")[0].sampling == Sampling(0.6, 0, 0.9, 0.25)


def test_a_seed_gives_the_same_reply_alone_and_in_a_batch(lm, decoder):
    prompts = ["a", "bb", ASK, [5] * 100, "a", "c"]
    replies = lm.generate_batch(prompts, 30, 1.0, seed=7)
    assert max(map(len, decoder.made("step"))) == decoder.seats
    assert [r.tokens for r in replies] == [lm.generate(prompt, 30, 1.0, seed=7).tokens for prompt in prompts]
    others = [lm.generate("a", 30, 1.0, seed=seed).tokens for seed in (7, 8, None, None)]
    assert len(set(map(tuple, others))) == 4


def test_draws_are_uniform(lm, decoder):
    for seed in range(16):
        lm.generate([1], 250, seed=seed)
    counts = np.bincount([int(10 * rows[0].draw) for rows in decoder.made("step")])
    assert len(counts) == 10 and ((counts - 400) ** 2 / 400).sum() < 27.9  # chi-squared at 0.999


def test_threads_share_a_model(lm):
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda n: lm.generate([n] * 9, 40, 0).tokens, range(24))
        assert list(replies) == [greedy([n] * 9, 40) for n in range(24)]


def test_json_follows_its_schema_even_when_preempted(path):
    lm = with_decoder(path, FakeDecoder(context_length=96, max_pages=4, vocabulary=VOCABULARY_SIZE))
    for reply in lm.generate_batch([[n] * 25 for n in range(6)], json_schema=SCHEMA):
        answer = json.loads(reply.text)
        assert isinstance(answer["wet"], bool) and answer["kind"] in ("river", "lake")
        assert reply.finish_reason == "stop"


def test_logits(path):
    lm, tokens = with_decoder(path, FakeDecoder(vocabulary=VOCABULARY_SIZE)), list(range(100))
    logits = lm.logits(tokens)
    assert logits.dtype == np.float32 and (logits == logits_of(tokens, VOCABULARY_SIZE)).all()


def test_a_model_with_no_vocabulary_takes_and_gives_token_ids(tmp_path, decoder):
    lm = with_decoder(write_gguf(tmp_path / "bare.gguf"), decoder)
    assert list(lm.stream([1, 2], 5, 0)) == lm.generate([1, 2], 5, 0).tokens == greedy([1, 2], 5)
    for call in (
        lambda: lm.generate("text"),
        lambda: lm.generate(ASK),
        lambda: lm.generate([1], stop="x"),
        lambda: lm.generate([1], json_schema={}),
        lambda: lm.tokenize("text"),
        lambda: lm.detokenize([1]),
    ):
        with pytest.raises(ti.InputError, match="needs a vocabulary"):
            call()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"prompt": ""}, "prompt is empty"),
        ({"prompt": []}, "prompt is empty"),
        ({"prompt": None}, "not NoneType"),
        ({"prompt": b"hi"}, "not bytes"),
        ({"prompt": ASK[0]}, "not dict"),
        ({"prompt": np.ones((1, 3), int)}, "not ndarray"),
        ({"prompt": ["a", "b"]}, "must be an integer, not 'a'"),
        ({"prompt": [1, 2.0]}, "must be an integer, not 2.0"),
        ({"prompt": [True]}, "must be an integer, not True"),
        ({"prompt": [1, -1]}, "-1 is out of range"),
        ({"prompt": [VOCABULARY_SIZE]}, f"0 to {VOCABULARY_SIZE - 1}"),
        ({"prompt": [*ASK, 5]}, r"messages\[1\]"),
        ({"prompt": "\ud800"}, "not valid Unicode"),
        *(({"temperature": value}, "temperature must") for value in (math.nan, math.inf, -1, "1", 10**400)),
        *(({"max_tokens": value}, "max_tokens must") for value in (-1, 1.5, True)),
        ({"top_k": -1}, "top_k must"),
        ({"top_p": 1.1}, "top_p must"),
        ({"min_p": math.nan}, "min_p must"),
        ({"seed": 2**64}, "seed must"),
        ({"stop": [5]}, "stop must"),
        ({"stop": [""]}, "must not be empty"),
        ({"stop": ["a"] * 65}, "up to 64"),
        ({"json_schema": "object"}, "must be a dictionary"),
        ({"json_schema": {"type": "river"}}, "schema"),
    ],
)
def test_a_bad_argument_is_refused_before_any_work(lm, decoder, arguments, cause):
    for call in (lm.generate, lm.stream):
        with pytest.raises(ti.InputError, match=cause):
            call(**{"prompt": "fine"} | arguments)
    assert decoder.calls == []


def test_one_bad_prompt_leaves_nothing_of_its_batch_behind(lm, decoder):
    with pytest.raises(ti.InputError, match="list of prompts"):
        lm.generate_batch("text")
    with pytest.raises(ti.InputError, match="empty"):
        lm.generate_batch(["fine", ""])
    lm.generate("other", 2)
    assert len(decoder.made("read")) == 1


@pytest.mark.parametrize("prompt", ["x" * 257, [1] * 257])
def test_a_prompt_past_the_context_is_refused_with_both_numbers(lm, prompt):
    with pytest.raises(ti.LimitError, match=r"257 tokens.* 256"):
        lm.generate(prompt)


@pytest.mark.parametrize(
    "wrapped",
    [
        lambda text: text,
        lambda text: [{"role": "user", "content": text}],
        lambda text: [{"role": "user", "content": [{"type": "text", "text": text}]}],
    ],
)
def test_little_of_a_huge_prompt_is_encoded(lm, wrapped):
    with mock.patch.object(lm._tokenizer, "encode", wraps=lm._tokenizer.encode) as encode:
        with pytest.raises(ti.LimitError, match=r"20000000 characters.* 256"):
            lm.generate(wrapped("word " * 4_000_000))
        assert sum(len(call.args[0]) for call in encode.call_args_list) < 100_000


@pytest.mark.parametrize("ending", ["close", "drop"])
def test_an_abandoned_stream_frees_its_place(path, ending):
    lm = with_decoder(path, decoder := FakeDecoder(seats=1, vocabulary=128))
    stream = lm.stream("a")
    next(stream)
    if ending == "close":
        stream.close()
        assert list(stream) == [] and len(stream.reply.tokens) == 1
    else:
        del stream
    lm.generate("b", 2)
    assert len(decoder.made("step")) <= 4


def test_streams_may_be_read_by_turns(path):
    lm = with_decoder(path, FakeDecoder(seats=1, vocabulary=256))
    first, second = lm.stream("a", 20, 0), lm.stream("b", 20, 0)
    texts = [next(first), "".join(second), "".join(first)]
    assert [texts[0] + texts[2], texts[1]] == [lm.detokenize(greedy(p, 20)) for p in (b"a", b"b")]


def test_an_error_of_the_decoder_is_raised_and_the_model_goes_on(lm, decoder):
    decoder.before_call = mock.Mock(side_effect=[None, None, ti.DeviceError("refused"), *[None] * 99])
    with pytest.raises(ti.DeviceError, match="refused"):
        lm.generate("abc", 9)
    assert lm.generate("abc", 9, 0).tokens == greedy(b"abc", 9)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # one may strike a finalizer
def test_an_interrupted_call_stops_and_the_next_is_right(lm, decoder):
    def work():
        lm.generate([7] * 33, 3, 0, stop="never")

    for moment in range(0, interrupted(work, -1), 13):
        interrupted(work, moment)
        decoder.calls.clear()
        assert lm.generate([7] * 34, 3, 0).tokens == greedy([7] * 34, 3)
        assert {len(rows) for rows in decoder.made("step")} == {1}


def test_destroying_ends_what_is_under_way(lm, decoder):
    stream = lm.stream("a")
    lm.destroy()
    assert decoder.is_destroyed
    for call in (lambda: next(stream), lambda: lm.generate("a"), lambda: lm.logits([1])):
        with pytest.raises(ti.TinyInferError, match="destroyed"):
            call()


def test_the_checkpoint_is_dropped_after_loading(path, monkeypatch):
    checkpoints = []
    monkeypatch.setattr(
        "tinyinfer.language.model.Decoder",
        lambda checkpoint, *_, **__: checkpoints.append(weakref.ref(checkpoint)) or FakeDecoder(),
    )
    with ti.LanguageModel(path) as lm:
        assert checkpoints[0]() is None and lm.name == open_model(path).name


@pytest.mark.parametrize("device", ["gpu", "cpu"])
def test_the_real_decoder_gives_the_likeliest_tokens_in_a_batch_that_shares_pages(path, ctx, device):
    prompts = [[*range(40), n] for n in range(3)]
    with ti.LanguageModel(path, ctx if device == "gpu" else None, precision="fp32", device=device) as lm:
        replies = lm.generate_batch(prompts, 6, 0)
        assert [reply.cached_tokens for reply in replies] == [0, 40, 40]
        for prompt, reply in zip(prompts, replies, strict=True):
            assert lm.logits(prompt + reply.tokens)[40:-1].argmax(1).tolist() == reply.tokens
