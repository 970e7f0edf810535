"""A server on a thread, and clients that OpenAI's own cannot play."""

import json
import random
import socket
import threading
from contextlib import contextmanager
from http.client import HTTPConnection

from waitress import wasyncore

from tinyinfer.language.server.app import App, server_for
from tinyinfer.viewer.listening import listen


@contextmanager
def serving(lm, api_key=None):
    """Gives the port."""
    with listen("127.0.0.1", [0]) as listener:
        server = server_for(App(lm, api_key=api_key), listener)
        thread = threading.Thread(target=server.run, daemon=True)
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.task_dispatcher.shutdown()
            server.trigger.pull_trigger(lambda: wasyncore.close_all(server._map))
            thread.join()


def send(port, body, path="/v1/completions", method="POST", **headers):
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    data = body if isinstance(body, bytes | None) else json.dumps(body)
    connection.request(method, path, data, {name.replace("_", "-"): value for name, value in headers.items()})
    return connection


def fetch(port, *arguments, **options):
    """The status and the JSON."""
    connection = send(port, *arguments, **options)
    response = connection.getresponse()
    try:
        return response.status, json.load(response)
    finally:
        connection.close()


def leave(connection):
    connection.sock.shutdown(socket.SHUT_RDWR)
    connection.close()


def mixed_request(number):
    """A path, and a body whose reply depends on nothing else."""
    chance = random.Random(number)
    text = f"{'The same beginning. ' * chance.randrange(4)}{number} {'xyz' * chance.randrange(30)}"
    body = {"max_tokens": chance.choice([1, 4, 12, 40]), "seed": number, "temperature": chance.choice([0, 1])}
    body |= chance.choice([{}, {}, {"stop": ["e", "ab"]}, {"response_format": {"type": "json_object"}}])
    if chance.random() < 0.5:
        return "/v1/completions", body | {"prompt": text}
    return "/v1/chat/completions", body | {"messages": [{"role": "user", "content": text}]}


def alone(lm, number):
    """The text that `mixed_request` should get."""
    _, options = mixed_request(number)
    prompt = options.pop("prompt", None) or options.pop("messages")
    schema = options.pop("response_format", None) and {"type": "object"}
    return lm.generate(prompt, json_schema=schema, **options).text


def play(port, number):
    """Sends `mixed_request`, streamed or not. Gives its text, or None if this client left early."""
    chance, (path, body) = random.Random(-number), mixed_request(number)
    streams, leaves = chance.random() < 0.5, chance.random() < 0.25
    connection = send(port, body | {"stream": streams}, path)
    try:
        if leaves:
            if streams and chance.random() < 0.5:
                connection.getresponse().readline()
            return None
        response = connection.getresponse()
        assert response.status == 200
        if streams:
            *events, done = response.read().decode().strip().split("\n\n")
            assert done == "data: [DONE]"
            choices = [json.loads(event.removeprefix("data: "))["choices"][0] for event in events]
        else:
            choices = json.load(response)["choices"]
        parts = [choice.get("delta", choice.get("message", choice)) for choice in choices]
        return "".join(part.get("content", part.get("text", "")) for part in parts)
    finally:
        connection.close()
