"""Records what the GPUs do, and writes it as a trace in PyTorch's format."""

from tinyinfer.measurement.profiler.annotations import mark, measure, span
from tinyinfer.measurement.profiler.session import Profile, profile
