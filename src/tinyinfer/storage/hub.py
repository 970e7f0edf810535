"""Downloads from the Hugging Face Hub, whose client brings the login, the cache and the progress bar."""

from __future__ import annotations

from pathlib import Path

from tinyinfer.storage.files import chosen_cache_dir
from tinyinfer.storage.hub_urls import HubPlace, parse_hub_url
from tinyinfer.storage.urls import download_error, summary_of


def fetch_from_hub(url: str) -> Path:
    """A local copy of the file at an `hf://` URL."""
    from huggingface_hub import hf_hub_download

    if not (file := parse_hub_url(url)).path_in_repo:
        raise download_error(url, "expected hf://[TYPE/]ORG/REPO[@REVISION]/PATH: it names no file")
    cache = hub_cache_dir()
    try:
        return Path(
            hf_hub_download(
                file.id, file.path_in_repo, repo_type=file.type, revision=file.revision, cache_dir=cache
            )
        )
    except Exception as error:  # the client lets through the errors of whichever HTTP library it uses
        # Not chained: those errors quote signed URLs.
        raise download_error(url, cause_of(error, file)) from None


def hub_cache_dir() -> Path:
    """By default the Hub's own, so that a model which another library has fetched is not fetched again."""
    from huggingface_hub import constants

    chosen = chosen_cache_dir()
    return chosen / "huggingface" if chosen else Path(constants.HF_HUB_CACHE)


def blob_folders(folder: Path) -> list[Path]:
    """Where the files of `folder` are really stored, if it lies in a snapshot in the Hub's cache.

    A snapshot links to its repository's blobs, which may link to a store that all repositories share.
    """
    repositories = (above.parent for above in folder.parents if above.name == "snapshots")
    return [owner / "blobs" for repo in repositories if "--" in repo.name for owner in (repo, repo.parent)]


def cause_of(error: Exception, file: HubPlace) -> str:
    from huggingface_hub import errors

    match error:
        case errors.GatedRepoError():
            return f"{file.id} is gated; accept its terms on the Hub and set HF_TOKEN"
        case errors.RepositoryNotFoundError():
            return f"there is no repository {file.id}; if it is private, set HF_TOKEN"
        case errors.RevisionNotFoundError():
            return f"{file.id} has no revision {file.revision}"
        case errors.LocalEntryNotFoundError():
            return (
                f"it is not in the cache, and the Hub did not give it: {summary_of(error.__cause__ or error)}"
            )
        case errors.EntryNotFoundError():
            return f"{file.id} has no file {file.path_in_repo}"
    return summary_of(error)
