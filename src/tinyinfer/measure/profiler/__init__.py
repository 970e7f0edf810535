"""Records what the GPUs do, and writes it as a trace in PyTorch's format."""

from tinyinfer.measure.profiler.annotations import mark, measure, span
from tinyinfer.measure.profiler.session import Profile, profile

__all__ = ["Profile", "mark", "measure", "profile", "span"]
