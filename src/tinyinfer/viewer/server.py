"""Serves the app on its own."""

import errno
import logging
import socket

from waitress.server import create_server

from tinyinfer.errors import InputError
from tinyinfer.storage import file_info
from tinyinfer.viewer.app import App
from tinyinfer.viewer.context import Context

FIRST_PORT = 6070
_PORTS_TRIED = 20
_THREADS = 8  # a browser opens six connections, and each may be waiting for a load


class Server:
    """Listens from the moment it is made, so its `url` can be opened before `run` is called."""

    def __init__(self, logdir: str, host: str = "127.0.0.1", port: int | None = None) -> None:
        """Without a `port`, the first free one from `FIRST_PORT` on."""
        file_info(logdir)  # a mistyped path is an error now, and not an empty page later
        app = App(Context({"": logdir}), host)
        listener = _listen(host, port)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a request waits
        self._server = create_server(app, sockets=[listener], threads=_THREADS, ident="tinyinfer")
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.url = f"http://{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}/"

    def run(self) -> None:
        """Until Ctrl+C."""
        self._server.run()


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in range(FIRST_PORT, FIRST_PORT + _PORTS_TRIED) if port is None else (port,):
        try:
            return socket.create_server((host, candidate), family=family)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise InputError(f"cannot listen on {host}, port {candidate}: {error.strerror}") from None
    raise InputError(f"port {candidate} of {host} is in use; choose another with --port, or 0 for any")
