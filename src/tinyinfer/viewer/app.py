"""The WSGI app: the built page, and the routes under `/api`."""

import gzip
import hashlib
import logging
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound
from werkzeug.wrappers import Request, Response

from tinyinfer import debug
from tinyinfer.errors import InputError, StorageError, TraceError
from tinyinfer.viewer.catalog import encodable
from tinyinfer.viewer.context import Context
from tinyinfer.viewer.hosts import Hosts
from tinyinfer.viewer.routes import ROUTES
from tinyinfer.viewer.trace_cache import StillLoading

_log = logging.getLogger(__name__)

STATIC = Path(__file__).with_name("static")
# Not from `mimetypes`, which on Windows may call a script plain text.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_HEADERS = {
    # Ant Design and ECharts write styles as they run.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
    "Vary": "Accept-Encoding",
}
_MIN_COMPRESSED_BYTES = 4096  # the page is often at the far end of an SSH tunnel


class Failure(msgspec.Struct):
    error: str


class Loading(msgspec.Struct):
    progress: float


class App:
    def __init__(self, context: Context, bound_to: str = "127.0.0.1") -> None:
        self.context, self._hosts = context, Hosts(bound_to)
        _show_logs_if_asked()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request, started = Request(environ), time.perf_counter()
        response = self._respond(request)
        response.headers.update(_HEADERS)
        milliseconds = 1000 * (time.perf_counter() - started)
        _log.info("%d %r in %.0f ms", response.status_code, request.full_path, milliseconds)
        return response(environ, start_response)

    def _respond(self, request: Request) -> Response:
        try:
            self._hosts.require(request.headers.get("Host", ""))
            if request.method not in ("GET", "HEAD"):
                raise MethodNotAllowed(description=f"{request.method} is not served; every route takes GET")
            if request.path not in ROUTES:
                return _static(request)
            answer = ROUTES[request.path].answer(self.context, request.args)
            self.context.cache.evict()
            return _json(request, answer)
        except StillLoading as loading:
            return _json(request, Loading(loading.progress), 202)
        except HTTPException as error:
            status, cause = error.code or 500, str(error.description)
        except (InputError, StorageError, TraceError) as error:
            status, cause = 400 if isinstance(error, InputError) else 422, str(error)
        except Exception as error:
            _log.exception("%r failed", request.full_path)
            status, cause = 500, f"a fault in tinyinfer: {error!r}. The server's log says where"
        return _json(request, Failure(encodable(cause)), status)


def _json(request: Request, value: object, status: int = 200) -> Response:
    response = Response(msgspec.json.encode(value), status, mimetype="application/json")
    if len(response.data) >= _MIN_COMPRESSED_BYTES and request.accept_encodings["gzip"]:
        response.data, response.content_encoding = gzip.compress(response.data, 1), "gzip"
    return response


def _static(request: Request) -> Response:
    # Looked up in a listing, so that no part of a request becomes part of a path.
    name = request.path.removeprefix("/") or "index.html"
    file = {file.name: file for file in STATIC.iterdir()}.get(name)
    if file is None:
        raise NotFound(f"there is nothing at {request.path!r}")
    is_compressed = bool(request.accept_encodings["gzip"])
    content, tag = _content(file, file.stat().st_mtime_ns, is_compressed)
    response = Response(content, mimetype=_TYPES.get(file.suffix, "text/plain"))
    if is_compressed:
        response.content_encoding = "gzip"
    response.set_etag(tag)
    return response.make_conditional(request)


@cache
def _content(file: Path, modified: int, is_compressed: bool) -> tuple[bytes, str]:
    content = gzip.compress(file.read_bytes(), 6, mtime=0) if is_compressed else file.read_bytes()
    return content, hashlib.sha256(content).hexdigest()[:32]


def _show_logs_if_asked() -> None:
    level, logger = debug.level(), logging.getLogger("tinyinfer.viewer")
    if level and not logger.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        logger.addHandler(handler)
        logger.setLevel(logging.DEBUG if level >= debug.Level.TIMINGS else logging.INFO)
        logger.propagate = False  # TensorBoard has a handler of its own at the root
