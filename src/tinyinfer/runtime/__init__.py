"""Checks a run's inputs, finds or builds the plan for them, and runs it."""

from tinyinfer.runtime.feeds import Feed, checked_feeds
from tinyinfer.runtime.numpy_runner import NumpyRunner
from tinyinfer.runtime.runner import Runner
from tinyinfer.runtime.specialization import Specializer
