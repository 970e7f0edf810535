"""Keeps in float32 the nodes that half precision has failed, and runs again until it fails nowhere."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection
from typing import TypeVar

from tinyinfer.errors import PrecisionError
from tinyinfer.plan import Plan

# In one run, after which all is float32. One fault can hide the next, and each takes a compile.
_MAX_WIDENINGS = 6

T = TypeVar("T")


class Widening:
    def __init__(self, nodes: Collection[str], keep_fp32: frozenset[str]) -> None:
        self.keep_fp32 = keep_fp32  # what the present plans were compiled with
        self.too_narrow = set(keep_fp32)  # programs add the nodes that half precision has failed
        self.has_untried_plan = False  # one that may yet need widening, and has not finished a run
        self._nodes = nodes
        self._later_angles: set[str] = set()  # the nodes whose angles earlier stages go into

    def note(self, plan: Plan, is_later_stage: bool) -> None:
        for check in plan.checks.values():
            self.has_untried_plan |= check.kind != "index"
            if check.kind == "angle" and is_later_stage:
                self._later_angles.update(check.nodes)

    def retrying(self, work: Callable[[], T], drop_plans: Callable[[], None]) -> T:
        for tries in itertools.count(1):
            if len(self.too_narrow) > len(self.keep_fp32):
                if not self._later_angles.isdisjoint(self.too_narrow):
                    self.too_narrow.update(self._nodes)
                drop_plans()
                self.keep_fp32 = frozenset(self.too_narrow)
            try:
                return work()
            except PrecisionError:
                if len(self.too_narrow) == len(self.keep_fp32):  # it is another engine's
                    raise
            if tries == _MAX_WIDENINGS:
                self.too_narrow.update(self._nodes)
        raise AssertionError
