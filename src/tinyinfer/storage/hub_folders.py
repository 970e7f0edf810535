"""Lists the files of a repository on the Hugging Face Hub."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from tinyinfer.errors import StorageError
from tinyinfer.storage.files import atomic_write, cache_dir
from tinyinfer.storage.hub import cause_of, hub_cache_dir
from tinyinfer.storage.hub_urls import HubPlace, parse_hub_url
from tinyinfer.storage.urls import download_error

_TIMEOUT_SECONDS = 10.0


@dataclass(frozen=True)
class HubFolder:
    name: str
    url: str  # to which a file's path is added
    files: frozenset[str]  # their paths from here
    is_current: bool  # otherwise the Hub did not answer, and `files` are those in the cache
    all_files: frozenset[str] | None  # cached or not; None if the Hub has never listed them


def list_hub_folder(url: str) -> HubFolder:
    """If the Hub does not answer, what the cache holds of it."""
    from huggingface_hub import HfApi

    place = parse_hub_url(url)
    snapshot = cached_snapshot(place)
    try:
        info = HfApi().repo_info(
            place.id, repo_type=place.type, revision=place.revision, timeout=_TIMEOUT_SECONDS
        )
        commit, paths = info.sha, [file.rfilename for file in getattr(info, "siblings", None) or ()]
    except Exception as error:  # the client lets through the errors of whichever HTTP library it uses
        if snapshot is None:
            raise download_error(url, cause_of(error, place)) from None
        commit = snapshot.name
        paths = [path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*") if path.is_file()]
        is_current, all_paths = False, _recall(place, commit)
    else:
        is_current, all_paths = True, paths
        _remember(place, commit, paths)
    # A file that is asked for by its commit comes from the cache with no request. But only one that is asked
    # for by its branch tells the cache which commit that is.
    if snapshot and snapshot.name == commit:
        place = replace(place, revision=commit)
    name = (place.path_in_repo or place.id).rpartition("/")[2]
    all_files = None if all_paths is None else _below(place, all_paths)
    return HubFolder(name, place.url, _below(place, paths), is_current, all_files)


def cached_snapshot(place: HubPlace) -> Path | None:
    """The folder in the Hub's cache that holds the files which were downloaded from this revision."""
    from huggingface_hub import constants
    from huggingface_hub.file_download import repo_folder_name

    repository = hub_cache_dir() / repo_folder_name(repo_id=place.id, repo_type=place.type)
    revision = place.revision or constants.DEFAULT_REVISION
    reference = repository / "refs" / revision
    snapshot = repository / "snapshots" / (reference.read_text().strip() if reference.is_file() else revision)
    return snapshot if snapshot.is_dir() else None


def _below(place: HubPlace, paths: list[str]) -> frozenset[str]:
    prefix = f"{place.path_in_repo}/" if place.path_in_repo else ""
    return frozenset(path.removeprefix(prefix) for path in paths if path.startswith(prefix))


def _remember(place: HubPlace, commit: str | None, paths: list[str]) -> None:
    """So that the same file is chosen offline, where the Hub's cache shows only what was downloaded."""
    if _recall(place, commit) is None:
        with suppress(StorageError), atomic_write(_listing(place, commit), durable=False) as file:
            file.write(msgspec.json.encode(paths))


def _recall(place: HubPlace, commit: str | None) -> list[str] | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(_listing(place, commit).read_bytes(), type=list[str])
    return None


def _listing(place: HubPlace, commit: str | None) -> Path:
    return cache_dir() / "listings" / hashlib.sha256(f"{place.type} {place.id} {commit}".encode()).hexdigest()
