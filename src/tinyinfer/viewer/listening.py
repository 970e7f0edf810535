"""Opens a port and puts a WSGI app on it, for the viewer and for `tinyinfer serve`."""

import errno
import logging
import socket
from collections.abc import Sequence
from typing import Any, TypeAlias
from wsgiref.types import WSGIApplication

from waitress.server import BaseWSGIServer, MultiSocketServer, create_server

from tinyinfer.errors import InputError

WsgiServer: TypeAlias = BaseWSGIServer | MultiSocketServer


def listen(host: str, ports: Sequence[int]) -> socket.socket:
    """On the first of `ports` that is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for port in ports:
        try:
            return socket.create_server((host, port), family=family)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    raise InputError(f"port {ports[-1]} of {host} is in use; choose another with --port, or 0 for any")


def url_of(host: str, listener: socket.socket) -> str:
    shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}/"


def wsgi_server(app: WSGIApplication, listener: socket.socket, **settings: Any) -> WsgiServer:
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a request waits
    return create_server(app, sockets=[listener], ident="tinyinfer", **settings)
