"""What a loop adds to the kernels of its body."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from tinyinfer.kernels.library import render
from tinyinfer.plan import MAX_HALF, MIN_HALF_PEAK, Check, Dispatch, Plan

_THREADS = 64
_MAIN = re.compile(r"^fn main\(.*?\) \{\n", re.MULTILINE | re.DOTALL)


def gated(dispatch: Dispatch, gate: int) -> Dispatch:
    """The same, but it returns at once while that buffer holds 0.

    An empty indirect dispatch would do too, but takes Dawn over 100 microseconds to encode on an H100, and
    the GPU three times as long as a small kernel under wgpu.
    """
    binding = len(dispatch.buffers) + bool(dispatch.checks) + bool(dispatch.uniforms)
    source, count = _MAIN.subn(r"\g<0>    if loop_gate == 0u { return; }\n", dispatch.source)
    assert count == 1
    declaration = f"@group(0) @binding({binding}) var<uniform> loop_gate: u32;\n"
    return replace(dispatch, source=source + declaration, gate=gate)


def settling(body: Sequence[Dispatch]) -> Dispatch | None:
    """A dispatch for the end of each turn, which judges and clears the peaks of the values that `body` has
    rounded to half precision; None if it rounds none.

    The status holds only the largest peak so far, so a turn with ordinary values would hide another whose
    values are all too small. The caller must give it a buffer for binding 0, which it does not use.
    """
    own = Dispatch("settle", "", "", _THREADS, "", (), (), 1, (), 0, 0, checks=(Check("index", ()),))
    turn = Plan({}, {}, (), (*body, own))
    places = [turn.status_ends[-1] - word for word, check in turn.checks.items() if check.kind == "half"]
    if not places:
        return None
    source = render("settle", threads=_THREADS, places=places, smallest=MIN_HALF_PEAK, largest=MAX_HALF)
    return replace(own, source=source)
