"""All that a call tells the transformer of its sequences, in one array, since each upload takes time.

A sequence is a row of int32: its first new position, the number of its last real token, its seat, its length
without padding, its page table, its new tokens, and the slot of the cache for each of those. Padding has the
slot and seat -1, so nothing is written for it. The token -1 stands for the one last sampled for the seat.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tinyinfer.ir import build
from tinyinfer.ir.graph import Node
from tinyinfer.ir.types import INT32, Array
from tinyinfer.language.decoding import PAGE_TOKENS, Row, pages_for

_HEADER = 4


class Batch(NamedTuple):
    starts: Node  # [sequences], like the next three
    lasts: Node
    seats: Node
    lengths: Node
    table: Node  # [sequences, pages]
    tokens: Node  # [sequences, tokens], like the next
    slots: Node


def batch_in(array: Node, pages: int) -> Batch:
    count, length = array.shape[0], (array.shape[1] - _HEADER - pages) // 2
    header = (build.reshape(build.slice_axis(array, 1, at, 1), (count,)) for at in range(_HEADER))
    spans = (_HEADER, pages), (_HEADER + pages, length), (_HEADER + pages + length, length)
    return Batch(*header, *(build.slice_axis(array, 1, *span) for span in spans))


def batch_of(rows: Sequence[Row], count: int, length: int, pages: int) -> Array:
    """Padded to `count` sequences of `length` tokens."""
    first_token = _HEADER + pages
    first_slot = first_token + length
    array = np.zeros((count, first_slot + length), INT32)
    array[:, :_HEADER], array[:, first_slot:] = (0, 0, -1, 1), -1
    for own, row in zip(array, rows, strict=False):
        tokens = [-1] if row.tokens is None else row.tokens
        places = range(row.position, row.position + len(tokens))
        used = row.pages[: pages_for(places.stop)]
        own[: _HEADER + len(used)] = row.position, len(tokens) - 1, row.seat, places.stop, *used
        own[first_token : first_token + len(tokens)] = tokens
        own[first_slot : first_slot + len(tokens)] = [
            used[at // PAGE_TOKENS] * PAGE_TOKENS + at % PAGE_TOKENS for at in places
        ]
    return array
