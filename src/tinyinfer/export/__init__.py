"""Writes a model as a folder that runs it in a browser. Nothing here needs a GPU."""

from tinyinfer.export.folder import require_replaceable, write_folder
from tinyinfer.export.frozen import freeze
