"""The WSGI app, and the server that runs it. Each request has a thread, in which it waits for its tokens."""

import json
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from werkzeug.exceptions import MethodNotAllowed, NotFound
from werkzeug.routing import Map, Rule
from werkzeug.wrappers import Request, Response

from tinyinfer.errors import LimitError
from tinyinfer.language.model import LanguageModel
from tinyinfer.language.replies import ReplyStream
from tinyinfer.language.server import completions
from tinyinfer.language.server.access import Access
from tinyinfer.language.server.parameters import read_parameters
from tinyinfer.language.server.refusals import Refusal, refusal_for
from tinyinfer.viewer.listening import WsgiServer, wsgi_server

MAX_BODY_BYTES = 8 << 20
MAX_REQUESTS = 128  # that are being answered or wait for a seat
MAX_CONNECTIONS = 400  # Windows can watch 512
_ENCODING_THREADS = 4  # `tokenizers` keeps a cache of words for each thread that has used it
_SPARE_THREADS = 4  # which list the model, and refuse, when all others are taken

_ROUTES = Map(
    [
        Rule("/v1/models", endpoint="models", methods=["GET"]),
        Rule("/v1/models/<path:name>", endpoint="model", methods=["GET"]),
        Rule("/v1/chat/completions", endpoint="chat", methods=["POST"]),
        Rule("/v1/completions", endpoint="text", methods=["POST"]),
    ],
    merge_slashes=False,
)


def server_for(app: "App", listener: socket.socket) -> WsgiServer:
    return wsgi_server(
        app,
        listener,
        threads=MAX_REQUESTS + _SPARE_THREADS,
        connection_limit=MAX_CONNECTIONS,
        channel_request_lookahead=1,  # it goes on reading during a request, and so sees its client leave
        # Waitress refuses by hanging up, which a client that is still sending takes for a network error.
        max_request_body_size=4 * MAX_BODY_BYTES,
        outbuf_high_watermark=1 << 20,  # what a connection keeps of the replies that it has sent
    )


class App:
    def __init__(self, model: LanguageModel, bound_to: str = "127.0.0.1", api_key: str | None = None) -> None:
        self._model, self._access = model, Access(bound_to, api_key)
        self._encoders = ThreadPoolExecutor(_ENCODING_THREADS)
        self._places = threading.BoundedSemaphore(MAX_REQUESTS)
        self._card = {
            "id": model.name,
            "object": "model",
            "created": int(time.time()),
            "owned_by": "tinyinfer",
        }

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        try:
            response = self._respond(Request(environ))
        except Exception as error:
            refusal = refusal_for(error)
            response = _json(refusal.body(), refusal.status)
        response.headers.update({"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})
        return response(environ, start_response)

    def _respond(self, request: Request) -> Response:
        self._access.require(request)
        try:
            route, values = _ROUTES.bind("").match(request.path, request.method)
        except (NotFound, MethodNotAllowed) as error:
            message = (
                f"{request.method} {request.path} is not served. "
                "There are GET /v1/models, POST /v1/chat/completions and POST /v1/completions"
            )
            raise Refusal(message, error.code, code="unknown_url") from None
        if route == "models":
            return _json({"object": "list", "data": [self._card]})
        if route == "model":
            self._require_model(values["name"])
            return _json(self._card)
        return self._complete(request, is_chat=route == "chat")

    def _complete(self, request: Request, is_chat: bool) -> Response:
        if (size := request.content_length or 0) > MAX_BODY_BYTES:
            raise Refusal(f"the body has {size} bytes, and the limit is {MAX_BODY_BYTES}", 413)
        with ExitStack() as held:
            if not self._places.acquire(blocking=False):
                message = f"{MAX_REQUESTS} requests are running or waiting already. Try again shortly"
                raise Refusal(message, 429, code="rate_limit_exceeded")
            held.callback(self._places.release)
            asked = read_parameters(request.get_data(cache=False), is_chat)
            self._require_model(asked.model or self._model.name)
            try:
                starting = self._encoders.submit(self._model.stream, asked.prompt, **asked.options)
                stream = held.enter_context(starting.result())
            except LimitError as error:
                param = "messages" if is_chat else "prompt"
                raise Refusal(str(error), param=param, code="context_length_exceeded") from None
            pieces = _pieces(stream, request.environ["waitress.client_disconnected"], eager=asked.stream)
            if not asked.stream:
                for _ in pieces:
                    pass
                return _json(completions.whole(self._model.name, is_chat, stream.reply))
            chunks = completions.chunks(self._model.name, is_chat, pieces, stream, asked.include_usage)
            response = Response(_events(chunks), mimetype="text/event-stream")
            response.call_on_close(held.pop_all().close)
            return response

    def _require_model(self, name: str) -> None:
        if name != self._model.name:
            message = f"the model {name!r} is not served here; {self._model.name!r} is"
            raise Refusal(message, 404, "model", "model_not_found")


def _pieces(stream: ReplyStream, has_left: Callable[[], bool], eager: bool) -> Iterator[str]:
    while not stream.is_finished:
        if has_left():
            raise Refusal("the client has closed its connection", 499)
        if piece := stream.poll(eager=eager):
            yield piece


def _events(chunks: Iterator[dict[str, Any]]) -> Iterator[str]:
    """In ASCII, since some clients also break lines at characters such as U+2028."""
    try:
        for chunk in chunks:
            yield f"data: {json.dumps(chunk)}\n\n"
        yield "data: [DONE]\n\n"
    except Exception as error:  # the status has been sent
        yield f"data: {json.dumps(refusal_for(error).body())}\n\n"


def _json(document: object, status: int = 200) -> Response:
    return Response(json.dumps(document), status, mimetype="application/json")
