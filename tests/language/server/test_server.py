"""OpenAI's protocol, with its own client, and the server's limits."""

import gc
import itertools
import json
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import openai
import pytest

import tinyinfer as ti
from tests.language.fake_decoder import FakeDecoder, with_decoder
from tests.language.server.serving import alone, fetch, leave, play, send, serving
from tests.language.test_model import ASK, SCHEMA
from tests.language.tiny_models import VOCABULARY_SIZE, write_gguf
from tinyinfer.language.request import Request
from tinyinfer.language.server import app

CHAT = "/v1/chat/completions"

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # what the client says of /v1/completions


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_gguf(tmp_path_factory.mktemp("model") / "tiny.gguf", vocabulary=True)


@pytest.fixture(scope="module")
def decoder():
    return FakeDecoder(context_length=2048, vocabulary=256)  # so that it samples no end token


@pytest.fixture(scope="module")
def lm(path, decoder):
    return with_decoder(path, decoder)


@pytest.fixture(scope="module")
def port(lm):
    with serving(lm) as port:
        yield port


@pytest.fixture(scope="module")
def client(port):
    with client_of(port) as client:
        yield client


@pytest.fixture
def chat(client, lm):
    return partial(client.chat.completions.create, model=lm.name, messages=ASK, temperature=0, max_tokens=8)


@pytest.fixture(autouse=True)
def quick_decoder(decoder):
    decoder.calls.clear()
    yield
    decoder.before_call = lambda name, argument: None


def client_of(port, key="none"):
    direct = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(
        base_url=f"http://127.0.0.1:{port}/v1", api_key=key, max_retries=0, http_client=direct
    )


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def requests_of(lm):
    return len(lm._scheduler._batcher.requests)


def test_the_model_is_listed(client, lm):
    assert [model.id for model in client.models.list()] == [client.models.retrieve(lm.name).id] == [lm.name]


def test_a_chat_completion(chat, lm):
    wanted, answer = lm.generate(ASK, 8, 0), chat()
    openai.types.chat.ChatCompletion.model_validate(answer.to_dict())
    (choice,), usage = answer.choices, answer.usage
    assert (choice.message.role, choice.message.content, choice.finish_reason) == (
        "assistant",
        wanted.text,
        "length",
    )
    assert (usage.prompt_tokens, usage.completion_tokens) == (wanted.prompt_tokens, 8)
    assert usage.total_tokens == wanted.prompt_tokens + 8
    assert usage.prompt_tokens_details.cached_tokens == wanted.prompt_tokens - 1


@pytest.mark.parametrize("include_usage", [False, True])
def test_a_streamed_chat_completion(chat, lm, include_usage):
    chunks = list(chat(stream=True, stream_options={"include_usage": include_usage}))
    for chunk in chunks:
        openai.types.chat.ChatCompletionChunk.model_validate(chunk.to_dict())
    assert len({chunk.id for chunk in chunks}) == 1
    if include_usage:
        last = chunks.pop()
        assert last.choices == [] and last.usage.completion_tokens == 8
    choices = [chunk.choices[0] for chunk in chunks]
    assert "".join(choice.delta.content or "" for choice in choices) == lm.generate(ASK, 8, 0).text
    assert choices[0].delta.role == "assistant" and not any(chunk.usage for chunk in chunks)
    assert [choice.finish_reason for choice in choices] == [None] * (len(choices) - 1) + ["length"]


@pytest.mark.parametrize("prompt", ["xyz", ["xyz"], [120, 121, 122], [[120, 121, 122]]])
def test_a_completion(client, lm, prompt):
    complete = partial(client.completions.create, model=lm.name, prompt=prompt, seed=3, temperature=0.7)
    wanted, answer = lm.generate("xyz", 16, 0.7, seed=3).text, complete()
    openai.types.Completion.model_validate(answer.to_dict())
    assert (
        answer.choices[0].text == "".join(chunk.choices[0].text for chunk in complete(stream=True)) == wanted
    )


def test_sampling_options_reach_the_decoder(chat, decoder):
    chat(
        temperature=0.5,
        top_p=0.75,
        extra_body={"top_k": 3, "min_p": 0.25},
        max_tokens=None,
        max_completion_tokens=2,
    )
    assert vars(decoder.made("step")[-1][0].sampling) == {
        "temperature": 0.5,
        "top_k": 3,
        "top_p": 0.75,
        "min_p": 0.25,
    }


def test_stop(chat):
    text = chat(max_tokens=40).choices[0].message.content
    stop = next(character for character in text[5:] if character.isascii())
    choice = chat(max_tokens=40, stop=stop).choices[0]
    assert (choice.message.content, choice.finish_reason) == (text.partition(stop)[0], "stop")


def test_response_format(chat):
    shape = {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA, "strict": True}}
    assert json.loads(chat(max_tokens=99, response_format=shape).choices[0].message.content).keys() == {
        "wet",
        "kind",
    }
    assert chat(response_format={"type": "json_object"}).choices[0].message.content.startswith("{")


def test_what_clients_send_without_asking_for_anything_is_accepted(chat):
    parts = [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]
    neutral = {"n": 1, "frequency_penalty": 0.0, "logprobs": False, "tools": [], "stop": None, "user": "me"}
    answer = chat(messages=parts, response_format={"type": "text"}, **neutral).choices[0].message
    assert answer == chat().choices[0].message
    assert chat(messages=[*ASK, answer.model_dump(), *ASK]).choices
    assert chat(messages=[*ASK, answer.model_dump() | {"parsed": {"wet": True}}, *ASK]).choices


@pytest.mark.parametrize(
    ("options", "param", "cause"),
    [
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools", "not supported"),
        ({"tool_choice": "required"}, "tool_choice", "not supported"),
        ({"n": 2}, "n", "unless it is 1"),
        ({"logprobs": 0}, "logprobs", "not supported"),
        ({"presence_penalty": 0.5}, "presence_penalty", "not supported"),
        ({"extra_body": {"temprature": 1}}, "temprature", "not supported"),
        ({"stream_options": {"other": 1}}, "stream_options.other", "not supported"),
        ({"messages": [{**ASK[0], "name": "Al"}]}, "messages.name", "not supported"),
        ({"messages": [{"role": "tool", "content": "5"}]}, "messages", "not supported"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, None, "part"),
        ({"messages": [{"role": "king", "content": "x"}]}, None, "king"),
        ({"messages": [{"role": "user"}]}, None, "content"),
        ({"messages": []}, "messages", "empty"),
        ({"messages": "Hi"}, "messages", "array"),
        ({"messages": [{"role": "user", "content": "x" * 3000}], "stream": True}, "messages", "is 2048"),
        ({"max_completion_tokens": 9}, "max_tokens", "differ"),
        ({"temperature": "warm"}, None, "temperature"),
        ({"response_format": {"type": "xml"}}, "response_format", "xml"),
        ({"response_format": {"type": "json_schema"}}, "response_format", "json_schema"),
    ],
)
def test_a_request_is_refused_with_its_cause(chat, decoder, options, param, cause):
    with pytest.raises(openai.BadRequestError, match=cause) as refusal:
        chat(**options)
    assert (refusal.value.param, refusal.value.type) == (param, "invalid_request_error")
    assert decoder.calls == []


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ((b"{",), 400, "JSON object"),
        ((b"[]",), 400, "JSON object"),
        ((b'{"prompt": "\xff"}',), 400, "JSON object"),
        ((b'{"prompt": "a", "temperature": NaN}',), 400, "JSON object"),
        ((b'{"prompt": ' + b"[" * 50_000,), 400, "JSON object"),
        (({},), 400, "prompt is required"),
        (({"prompt": ["a", "b"]},), 400, "one prompt"),
        (({"prompt": [VOCABULARY_SIZE]},), 400, "out of range"),
        (({"prompt": "a", "model": "other"},), 404, "'other' is not served"),
        ((None, "/v1/models/other", "GET"), 404, "'other' is not served"),
        (({}, "/v1/embeddings"), 404, "/v1/chat/completions"),
        ((None, CHAT, "GET"), 405, "POST"),
        ((b" " * (app.MAX_BODY_BYTES + 1),), 413, str(app.MAX_BODY_BYTES)),
    ],
    ids=itertools.count(),
)
def test_every_error_has_openais_body(port, arguments, status, cause):
    found, body = fetch(port, *arguments)
    assert found == status and cause in body["error"]["message"]
    assert body["error"].keys() == {"message", "type", "param", "code"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:1", "Sec_Fetch_Site": "same-origin"}, 200),
        ({"Host": "elsewhere.example"}, 403),
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec_Fetch_Site": "cross-site"}, 403),
    ],
)
def test_other_hosts_and_sites_are_refused(port, headers, status):
    assert fetch(port, {"prompt": "a"}, **headers)[0] == status


def test_an_api_key(lm):
    with serving(lm, "secret") as port, client_of(port, "secret") as right, client_of(port, "secre") as wrong:
        assert right.models.list().data
        with pytest.raises(openai.AuthenticationError):
            wrong.models.list()
        assert fetch(port, {"prompt": "a"})[0] == fetch(port, {}, Authorization="Bearer é")[0] == 401


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("error", [ti.DeviceError("lost"), KeyError("private words")])
def test_a_failure_is_reported_and_no_prompt_is_logged(chat, decoder, caplog, stream, error):
    caplog.set_level(logging.DEBUG, "tinyinfer")
    decoder.before_call = mock.Mock(side_effect=[None, None, None, error, *[None] * 99])
    with pytest.raises(openai.APIError, match=r"lost|a fault in tinyinfer"):
        list(chat(messages=[{"role": "user", "content": "private words"}], stream=stream))
    assert "A request failed" in caplog.text and "private" not in caplog.text
    assert chat().choices


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_frees_its_place_whether_it_runs_or_waits(port, lm, decoder, stream):
    decoder.before_call = lambda name, argument: time.sleep(0.02)  # so a reply takes over a minute
    connections = []
    for count in range(1, decoder.seats + 3):
        connections.append(send(port, {"prompt": str(count), "max_tokens": 2000, "stream": stream}))
        eventually(lambda count=count: requests_of(lm) == count)
    eventually(lambda: decoder.seats in map(len, decoder.made("step")))
    while connections:
        leave(connections.pop())
        eventually(lambda: requests_of(lm) == len(connections))


def test_a_full_queue_refuses_until_it_has_room(lm, decoder, monkeypatch):
    monkeypatch.setattr(app, "MAX_REQUESTS", 6)
    decoder.before_call = lambda name, argument: time.sleep(0.02)
    with serving(lm) as port, client_of(port) as client:
        assert all(fetch(port, {"prompt": ""})[0] == 400 for _ in range(7))
        connections = [send(port, {"prompt": "a", "max_tokens": 2000, "stream": n < 3}) for n in range(6)]
        eventually(lambda: requests_of(lm) == 6)
        with pytest.raises(openai.RateLimitError, match="6 requests"):
            client.completions.create(model=lm.name, prompt="a")
        assert client.models.list().data
        for connection in connections:
            leave(connection)
        eventually(lambda: fetch(port, {"prompt": "a", "max_tokens": 1})[0] == 200)


def test_mixed_requests_with_disconnects_are_not_mixed_up_and_leave_nothing_behind(path):
    lm, reference = (
        with_decoder(path, FakeDecoder(max_pages=16, vocabulary=VOCABULARY_SIZE)) for _ in range(2)
    )
    with serving(lm) as port, ThreadPoolExecutor(12) as pool:
        texts = list(pool.map(partial(play, port), range(150)))
        eventually(lambda: requests_of(lm) == 0)
    answered = {number: text for number, text in enumerate(texts) if text is not None}
    assert 90 < len(answered) < 135 and answered == {number: alone(reference, number) for number in answered}
    gc.collect()
    # Each model remembers the requests of its last round.
    assert sum(type(thing) is Request for thing in gc.get_objects()) <= 32
