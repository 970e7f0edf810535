"""Takes `hf://` URLs apart. Only the Hub's latest clients do that, and many packages pin an older one."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import quote, unquote

from tinyinfer.storage.urls import download_error

_FORM = "hf://[TYPE/]ORG/REPO[@REVISION][/PATH]"
_URL = re.compile(
    r"(?i:hf)://(?:(?P<type>model|dataset|space|kernel|bucket)s/)?+"
    r"(?!(?:model|dataset|space|kernel|bucket)/)(?P<id>[\w.-]+/[\w.-]+)"
    r"(?:@(?P<revision>refs/pr/\d+|refs/convert/[\w.-]+|[^/]+))?"
    r"(?P<path>(?:/[^/]+)*)/*"
)


@dataclass(frozen=True)
class HubPlace:
    """A file, a folder or a whole repository."""

    type: str
    id: str
    revision: str | None
    path_in_repo: str

    @property
    def url(self) -> str:
        kind = "" if self.type == "model" else f"{self.type}s/"
        revision = f"@{quote(self.revision, safe='')}" if self.revision else ""
        return f"hf://{kind}{self.id}{revision}/{self.path_in_repo}".rstrip("/")


def parse_hub_url(url: str) -> HubPlace:
    if not (parts := _URL.fullmatch(url)):
        raise download_error(url, f"expected {_FORM}")
    if parts["type"] == "bucket":
        raise download_error(url, "it is in a bucket, not a repository; fetch it with `hf buckets cp`")
    revision = parts["revision"] and unquote(parts["revision"])
    return HubPlace(parts["type"] or "model", parts["id"], revision, parts["path"].removeprefix("/"))
