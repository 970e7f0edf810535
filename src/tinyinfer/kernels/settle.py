"""The kernel that ends a loop's turn under half precision.

A word of the status holds the largest peak so far. Left alone, a turn with ordinary values would hide a later
one whose values are all too small for half precision.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tinyinfer.kernels.library import render
from tinyinfer.plan import MAX_HALF, MIN_HALF_PEAK, Check, Dispatch, Plan

_THREADS = 64


def settling(body: Sequence[Dispatch]) -> Dispatch | None:
    """None if `body` rounds nothing. It writes only the status, and has yet to be given a binding 0."""
    own = Dispatch("settle", "", "", _THREADS, "", (), (), 1, (), 0, 0, checks=(Check("index", ()),))
    turn = Plan({}, {}, (), (*body, own))
    places = [turn.status_ends[-1] - word for word, check in turn.checks.items() if check.kind == "half"]
    if not places:
        return None
    source = render("settle", threads=_THREADS, places=places, smallest=MIN_HALF_PEAK, largest=MAX_HALF)
    return replace(own, source=source)
