"""`chat`, in a pseudo-terminal and in pipes, and `serve`."""

import io
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.language.fake_decoder import ScriptedDecoder
from tests.language.server.serving import fetch, send
from tests.language.tiny_models import EOS, write_gguf

ROOT = Path(__file__).parents[2]
UP, LEFT, CTRL_C, CTRL_D = "\x1b[A", "\x1b[D", "\x03", "\x04"
# The command, with a model that says a count of its answers, or goes on and on if its question says so.
# Each conversation that it is given is appended to a file.
PROGRAM = f"""
import itertools, json, signal, sys, time
import tinyinfer.language.model as model
from tests.language.fake_decoder import ScriptedDecoder
from tinyinfer.cli import main

decoder, stream, numbers = ScriptedDecoder(context_length=400), model.LanguageModel.stream, itertools.count(1)

def stream_and_note(self, messages, **options):
    with open("asked", "a") as file:
        print(json.dumps([message["content"] for message in messages]), file=file)
    is_long = "on and on" in messages[-1]["content"]
    decoder.script = b"la " * 999 if is_long else [*b"Answer %d." % next(numbers), {EOS}]
    decoder.before_call = lambda *_: time.sleep(0.1 * (messages[-1]["content"] == "slowly on and on"))
    return stream(self, messages, **options)

model.Decoder, model.LanguageModel.stream = lambda *_, **__: decoder, stream_and_note
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job's children would ignore it
if sys.stdin.isatty():
    import fcntl, termios
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)  # so that Ctrl-C is a signal
main()
"""
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs pseudo-terminals and signals")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_gguf(tmp_path_factory.mktemp("model") / "tiny.gguf", vocabulary=True)


@pytest.fixture
def decoder(monkeypatch):
    decoder = ScriptedDecoder()
    decoder.script = [*b"Fine.", EOS]
    monkeypatch.setattr("tinyinfer.language.model.Decoder", lambda *_, **__: decoder)
    monkeypatch.delenv("TINYINFER_API_KEY", raising=False)
    pipe(monkeypatch, b"")
    return decoder


def pipe(monkeypatch, data):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))


def launch(folder, *arguments, environment=(), **streams):
    paths = os.pathsep.join([str(ROOT), *sys.path])
    environment = (
        os.environ | {"PYTHONPATH": paths, "TERM": "xterm", "INPUTRC": os.devnull} | dict(environment)
    )
    command = [sys.executable, "-c", PROGRAM, *map(str, arguments)]
    return subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True, **streams)


@needs_posix
def test_a_conversation_in_a_terminal(path, tmp_path, request):
    terminal, other_end = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), other_end)
    process = launch(tmp_path, "chat", path, "--system", "Be brief.", **streams)
    for clean_up in (process.wait, process.kill, lambda: os.close(terminal), lambda: os.close(other_end)):
        request.addfinalizer(clean_up)

    def type_in(keys, until=r"\n.*> $"):
        os.write(terminal, keys.encode())
        shown = ""
        while not re.search(until, shown):
            assert select.select([terminal], [], [], 60)[0], shown
            shown += os.read(terminal, 4096).decode(errors="replace")
        return shown

    def asked():
        return json.loads((tmp_path / "asked").read_text().splitlines()[-1])

    assert "Ctrl+C stops an answer" in type_in("")
    assert re.search(r"Answer 1\.\r\n\[10 tokens, [\d,.]+ tokens/s", type_in(f"Hllo{LEFT * 3}e\r"))
    assert asked() == ["Be brief.", "Hello"]

    type_in("slowly on and on\r", until="la la")  # it is streamed, since the whole takes a minute
    assert "tokens/s" in type_in(CTRL_C)
    type_in("never mind", until="mind")
    for _ in range(100):  # readline misses one that comes as it echoes
        if select.select([terminal], [], [], 0.2)[0]:
            break
        os.write(terminal, CTRL_C.encode())
    type_in("")
    shown = type_in("\x1b[200~two\rlines\x1b[201~\r", until=r"(?s)Answer 2.*> $")
    *kept, partial, last = asked()
    assert kept == ["Be brief.", "Hello", "Answer 1.", "slowly on and on"] and last == "two\nlines"
    assert partial.startswith("la la") and int(re.search(r"with (\d+) cached", shown)[1]) > 70

    before = [*asked(), "Answer 2."]
    assert "context length is 400" in type_in("x" * 400 + "\r", until=r"(?s)does not fit.*> $")
    assert "context of 400 tokens is full" in type_in("on and on\r")
    assert asked() == [*before, "on and on"]
    assert "does not fit" in type_in("More\r")
    type_in("/clear\r")
    type_in(f"{UP}{UP}\r", until=r"(?s)Answer.*> $")
    assert asked() == ["Be brief.", "More"]

    os.write(terminal, CTRL_D.encode())
    assert process.wait(60) == 0


def test_one_answer_goes_to_stdout_and_its_speed_to_stderr(cli, path, decoder):
    result = cli("chat", path, "Hi", "--temperature", 0.5, "--top-k", 3, "--top-p", 0.75, "--min-p", 0.25)
    assert (result.status, result.out) == (0, "Fine.\n") and "tokens/s" in result.err
    assert list(vars(decoder.made("read")[0].sampling).values()) == [0.5, 3, 0.75, 0.25]


def test_an_answer_that_is_cut_says_so(cli, path, decoder):
    result = cli("chat", path, "Hi", "--max-tokens", 2)
    assert result.out == "Fi\n" and "--max-tokens" in result.err


@pytest.mark.parametrize(("prompt", "wanted"), [([], "Löwe\nzwo"), (["Sum up:"], "Sum up:\n\nLöwe\nzwo")])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_piped_input_is_one_message(cli, path, decoder, monkeypatch, prompt, wanted, encoding):
    pipe(monkeypatch, "Löwe\r\nzwo\r\n".encode(encoding))
    assert cli("chat", path, *prompt).out == "Fine.\n"
    read = bytes(token for row in decoder.made("read") for token in row.tokens if token < 256)
    assert read.decode() == f"user\n{wanted}\nassistant\n"


def test_the_models_text_cannot_control_the_terminal(cli, path, decoder):
    decoder.script = [*"\x1b[2J\x9b1m\r\x07\tso\n👩\u200d🔬".encode(), EOS]
    assert cli("chat", path, "Hi").out == "\\x1b[2J\\x9b1m\\r\\x07\tso\n👩\u200d🔬\n"


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["chat"], 2, "empty"),
        (["chat", "Hi", "--top-p", "nan"], 2, "--top-p must be a number from 0 to 1"),
        (["chat", "x" * 300], 1, "context length is 256"),
        (["chat", "Hi", "--device", "cpu", "--adapter", "0"], 2, "--adapter"),
        (["serve", "--host", "0.0.0.0"], 2, "needs --api-key"),
        (["serve", "--api-key", ""], 2, "printable ASCII"),
    ],
)
def test_misuse_gets_its_cause(cli, path, decoder, arguments, status, cause):
    result = cli(arguments[0], path, *arguments[1:])
    assert (result.status, result.out) == (status, "") and cause in result.err


def test_a_port_in_use_is_reported_before_the_model_is_read(cli, decoder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use" in cli("serve", "missing.gguf", "--port", taken.getsockname()[1]).err


@needs_posix
def test_serve_takes_its_key_from_the_environment_logs_no_prompt_and_stops_at_ctrl_c(path, tmp_path):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    environment = {"TINYINFER_API_KEY": "key", "TINYINFER_DEBUG": "1"}
    with launch(tmp_path, "serve", path, "--port", 0, environment=environment, **streams) as process:
        try:
            port = int(re.fullmatch(rb"http://127\.0\.0\.1:(\d+)/v1\n", process.stdout.readline())[1])
            request = ({"messages": [{"role": "user", "content": "private"}]}, "/v1/chat/completions")
            assert fetch(port, *request)[0] == 401
            _, answer = fetch(port, *request, Authorization="Bearer key")
            assert answer["choices"][0]["message"]["content"] == "Answer 1."
            endless = {"messages": [{"role": "user", "content": "slowly on and on"}], "stream": True}
            under_way = send(port, endless, request[1], Authorization="Bearer key").getresponse()
        finally:
            process.send_signal(signal.SIGINT)
        assert b"destroyed" in under_way.read()
        assert b"private" not in b"".join(process.communicate(timeout=60)) and process.returncode == 0
