"""URLs, the cache folder and atomic writes."""

from tinyinfer.storage.downloads import download, fetch
from tinyinfer.storage.files import atomic_write, cache_dir
from tinyinfer.storage.locations import FileInfo, file_info, files_below, open_file, read_file
from tinyinfer.storage.progress import progress_bar
from tinyinfer.storage.urls import is_url, redacted
