"""Serves the app on its own."""

from tinyinfer.storage import file_info
from tinyinfer.viewer.app import App
from tinyinfer.viewer.context import Context
from tinyinfer.viewer.listening import listen, url_of, wsgi_server

FIRST_PORT = 6070
_PORTS_TRIED = 20
_THREADS = 8  # a browser opens six connections, and each may be waiting for a load


class Server:
    """Listens from the moment it is made, so its `url` can be opened before `run` is called."""

    def __init__(self, logdir: str, host: str = "127.0.0.1", port: int | None = None) -> None:
        """Without a `port`, the first free one from `FIRST_PORT` on."""
        file_info(logdir)  # a mistyped path is an error now, and not an empty page later
        app = App(Context({"": logdir}), host)
        listener = listen(host, range(FIRST_PORT, FIRST_PORT + _PORTS_TRIED) if port is None else [port])
        self._server = wsgi_server(app, listener, threads=_THREADS)
        self.url = url_of(host, listener)

    def run(self) -> None:
        """Until Ctrl+C."""
        self._server.run()
