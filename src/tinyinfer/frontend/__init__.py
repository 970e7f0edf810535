"""Reads a model, and lowers it to the IR. Each file format has a package of its own."""

from tinyinfer.frontend.sources import ModelSource, read_model
