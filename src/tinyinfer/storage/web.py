"""Cached downloads over HTTP and HTTPS."""

import logging
import time
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from email.utils import mktime_tz, parsedate_tz
from functools import cache
from pathlib import Path

import httpx2

from tinyinfer.errors import TinyInferWarning
from tinyinfer.storage.progress import progress_bar
from tinyinfer.storage.urls import download_error, redacted, summary_of
from tinyinfer.storage.web_cache import CacheEntry, Version, digest

TIMEOUT_SECONDS = 30.0  # of silence; a download that keeps arriving may take any time
BACKOFF_SECONDS = (0.5, 1.0, 2.0, 4.0)  # before each further attempt
MAX_RETRY_AFTER_SECONDS = 60.0
_BUSY = (408, 429, 500, 502, 503, 504)
_DROPPED = (httpx2.ReadError, httpx2.RemoteProtocolError)

_tls_context = cache(httpx2.create_ssl_context)  # reading the certificates takes longer than a small download

# The client logs each URL whole, with its signature.
_is_downloading = ContextVar("is_downloading", default=False)
logging.getLogger("httpx2").addFilter(lambda record: not _is_downloading.get())


class _BrokenBodyError(httpx2.HTTPError):
    """The server began to send a file, so the cached copy is not known to be it."""


def fetch_from_web(url: str, sources: Sequence[str] = ()) -> tuple[Path, list[str]]:
    """A local copy of the file at `url`, and the URLs that it went by, the likeliest to have siblings first.

    `sources` are asked in place of `url`, in turn, until one does not refuse.
    """
    entry = CacheEntry.of(url)
    try:
        with http_client() as client:
            *earlier, last = sources or [url]
            for source in earlier:
                try:
                    return _fetch_patiently(client, source, entry)
                except httpx2.HTTPStatusError as error:
                    if not _is_refusal(error):
                        raise
            return _fetch_patiently(client, last, entry)
    # ImportError: a SOCKS proxy needs a further package.
    except (httpx2.HTTPError, httpx2.InvalidURL, ImportError, OSError, ValueError) as error:
        known = None if _is_refusal(error) or isinstance(error, _BrokenBodyError) else entry.recall()
        if known is None:
            # Not chained: the client's errors quote the URL's secrets.
            raise download_error(url, _cause(error)) from None
        message = f"using the cached copy of {redacted(url)}, which may be old: {_cause(error)}"
        warnings.warn(message, TinyInferWarning, stacklevel=4)
        return known[0], [url]


@contextmanager
def http_client() -> Iterator[httpx2.Client]:
    """Not the Hub's own session: that obeys HF_HUB_OFFLINE, and its retries log the URL."""
    token = _is_downloading.set(True)
    try:
        with httpx2.Client(
            headers={"User-Agent": "tinyinfer"},
            verify=_tls_context(),
            timeout=TIMEOUT_SECONDS,
            follow_redirects=True,
        ) as client:
            yield client
    finally:
        _is_downloading.reset(token)


def _fetch_patiently(client: httpx2.Client, url: str, entry: CacheEntry) -> tuple[Path, list[str]]:
    for backoff in BACKOFF_SECONDS:
        try:
            return _fetch(client, url, entry)
        except httpx2.HTTPStatusError as error:
            asked = _retry_after(error.response)
            if error.response.status_code not in _BUSY or asked > MAX_RETRY_AFTER_SECONDS:
                raise
            time.sleep(max(asked, backoff))
        except httpx2.HTTPError as error:
            if not isinstance(error, _DROPPED) and not isinstance(error.__cause__, _DROPPED):
                raise
            time.sleep(backoff)
    return _fetch(client, url, entry)


def _fetch(client: httpx2.Client, url: str, entry: CacheEntry) -> tuple[Path, list[str]]:
    if known := entry.recall():
        copy, version = known
        if version.etag:
            with client.stream("GET", url, headers={b"If-None-Match": version.etag.encode()}) as response:
                if response.status_code != httpx2.codes.NOT_MODIFIED:
                    return _store(response, entry), _aliases(response)
                if _version_of(response).source == version.source:
                    return copy, _aliases(response)
        elif version.modified:
            # Not If-Modified-Since, to which a file rolled back to an earlier date is "not modified".
            response = client.head(url)
            if response.is_success and _version_of(response) == version:
                return copy, _aliases(response)
    with client.stream("GET", url) as response:
        return _store(response, entry), _aliases(response)


def _store(response: httpx2.Response, entry: CacheEntry) -> Path:
    response.raise_for_status()
    try:
        with closing(_body(response, entry.name)) as chunks:
            return entry.store(chunks, _version_of(response))
    except httpx2.HTTPError as error:
        raise _BrokenBodyError(_cause(error)) from error


def _body(response: httpx2.Response, name: str) -> Generator[bytes, None, None]:
    length, shown = response.headers.get("Content-Length"), 0
    with progress_bar(name, int(length) if length else None) as advance:
        for chunk in response.iter_bytes():
            advance(response.num_bytes_downloaded - shown)  # the length counts compressed bytes
            shown = response.num_bytes_downloaded
            yield chunk


def _version_of(response: httpx2.Response) -> Version:
    header = response.headers.get
    # Within the second of its last change, a file can change again and keep its date.
    modified = None if header("Last-Modified") == header("Date") else header("Last-Modified")
    return Version(digest(response.url.path), header("ETag"), modified, header("Content-Length"))


def _aliases(response: httpx2.Response) -> list[str]:
    """The end of the redirects first, unless it has a query of its own, as a CDN's link to one file has."""
    first, *later = (hop.url for hop in (*response.history, response))
    login = {"userinfo": first.userinfo}
    hops = [hop.copy_with(**login) if hop.netloc == first.netloc else hop for hop in [*later[::-1], first]]
    return [str(hop) for hop in sorted(hops, key=lambda hop: hop.query not in (b"", first.query))]


def _retry_after(response: httpx2.Response) -> float:
    """The seconds that the server asks for, as a number or as a date."""
    value = response.headers.get("Retry-After", "")
    if value.isdecimal():
        return float(value)
    return mktime_tz(date) - time.time() if (date := parsedate_tz(value)) else 0.0


def _is_refusal(error: Exception) -> bool:
    """Whether the server withdrew or denied the file, rather than failed to answer."""
    if not isinstance(error, httpx2.HTTPStatusError):
        return False
    return error.response.status_code < 500 and error.response.status_code not in _BUSY


def _cause(error: Exception) -> str:
    match error:
        case httpx2.HTTPStatusError():
            # The standard phrase, because the server's own may repeat the URL.
            code, asked = error.response.status_code, _retry_after(error.response)
            advice = f"; try again in {asked:.0f} s" if asked > 0 else ""
            return f"the server answered {code} {httpx2.codes.get_reason_phrase(code)}{advice}"
        case httpx2.TimeoutException():
            return f"the server was silent for {TIMEOUT_SECONDS:g} s"
        case httpx2.DecodingError():
            return f"its compression is damaged: {error}"
        case httpx2.InvalidURL() | httpx2.UnsupportedProtocol() | UnicodeError():
            return "the URL is not valid"
    return summary_of(error)
