"""Reads the start of a file on a server, to judge it before all of it is downloaded."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import httpx2

from tinyinfer.storage.hub_folders import cached_snapshot
from tinyinfer.storage.hub_urls import parse_hub_url
from tinyinfer.storage.urls import scheme_of
from tinyinfer.storage.web import TIMEOUT_SECONDS, http_client
from tinyinfer.storage.web_cache import CacheEntry


class Preview(NamedTuple):
    head: bytes
    size: int | None  # of the whole file, if the server tells


def preview(url: str, count: int) -> Preview | None:
    """The first `count` bytes. None where `fetch` is the better way: if the cache has a copy, or if the
    request fails, which `fetch` tries again and explains."""
    with suppress(httpx2.HTTPError, httpx2.InvalidURL, ImportError, OSError, ValueError):
        match scheme_of(url):
            case "hf":
                return _from_hub(url, count)
            case "http" | "https" if CacheEntry.of(url).recall() is None:
                with http_client() as client:
                    return _request(client, url, {}, count)
    return None


def _from_hub(url: str, count: int) -> Preview | None:
    from huggingface_hub import constants, hf_hub_url, utils

    file = parse_hub_url(url)
    snapshot = cached_snapshot(file)
    if constants.HF_HUB_OFFLINE or (snapshot and (snapshot / file.path_in_repo).is_file()):
        return None
    address = hf_hub_url(file.id, file.path_in_repo, repo_type=file.type, revision=file.revision)
    login = utils.build_hf_headers()  # type: ignore[attr-defined]
    with http_client() as client:  # the Hub's own session is of another library in each major version
        return _request(client, address, login, count)


def _request(client: httpx2.Client, url: str, headers: Mapping[str, str], count: int) -> Preview:
    headers = {**headers, "Range": f"bytes=0-{count - 1}", "Accept-Encoding": "identity"}
    with client.stream("GET", url, headers=headers, timeout=TIMEOUT_SECONDS) as response:
        response.raise_for_status()
        head = bytearray()
        for chunk in response.iter_bytes():
            head += chunk
            if len(head) > count:  # the server knows no ranges, and is sending everything
                break
    size = response.headers.get("Content-Length", "")
    if response.status_code == httpx2.codes.PARTIAL_CONTENT:
        size = response.headers.get("Content-Range", "").rpartition("/")[2]
    is_known = size.isdecimal() and "Content-Encoding" not in response.headers
    return Preview(bytes(head[:count]), int(size) if is_known else None)
