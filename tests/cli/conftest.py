import json
import threading
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

import tinyinfer as ti
from tinyinfer.cli import main
from tinyinfer.gpu import device_of
from tinyinfer.runtime.verdicts import vet


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, with `tmp_path` as the working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TINYINFER_DEBUG", raising=False)

    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main([str(argument) for argument in arguments])
        return Result(exit.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Gives a folder's URL."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("TINYINFER_CACHE_DIR", str(tmp_path / "cache"))
    with ExitStack() as stack:

        def start_server(folder):
            handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / folder)
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
            return f"http://127.0.0.1:{server.server_port}"

        yield start_server


@pytest.fixture(scope="session")
def vetted():
    """Self-tests the driver before a test breaks a kernel, or it would be blamed for good."""
    with ti.GPUContext() as context:
        vet(device_of(context))
