"""Ranks the classes in a classifier's output."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyinfer.errors import InputError
from tinyinfer.ir.types import Array


def class_scores(name: str, output: Array) -> Array:
    """As [items, classes]. Axes of size 1 after the classes, which some networks leave, are dropped."""
    while output.ndim > 2 and output.shape[-1] == 1:
        output = output[..., 0]
    is_table = output.ndim and output.shape[-1] and sum(n > 1 for n in output.shape[:-1]) <= 1
    if not is_table or output.dtype.kind != "f":
        shown = f"{output.dtype}{list(output.shape)}"
        raise InputError(
            f"--top and --labels need scores as [batch, classes], and output {name!r} is {shown}"
        )
    return output.reshape(-1, output.shape[-1])


def top_classes(
    scores: Array, count: int, labels: Sequence[str] | None, lines: Array | None = None
) -> list[dict[str, Any]]:
    """The best `count` classes of each item. Of equals, the lower class comes first.

    An item with a NaN among its scores has no best class: it gets one row, with no rank, class or score.
    `lines` are those of the rows of the table that the items came from.
    """
    ranking = np.argsort(-scores, axis=1, kind="stable")[:, :count].tolist()
    has_nan = [bool(np.isnan(row).any()) for row in scores]
    rows: list[dict[str, Any]] = []
    for item, (best, line) in enumerate(zip(ranking, _item_lines(lines, len(scores)), strict=True)):
        unranked = {"item": item, "rank": None, "class": None, "label": None, "score": None, "line": line}
        if has_nan[item]:
            rows.append(unranked)
            continue
        for rank, index in enumerate(best, 1):
            label, score = labels[index] if labels else None, float(scores[item, index])
            rows.append(unranked | {"rank": rank, "class": index, "label": label, "score": score})
    return rows


def _item_lines(lines: Array | None, items: int) -> Sequence[int | None]:
    """An item is a row, a part of the only row, or the whole table. Otherwise the model regrouped them."""
    if lines is None or not (len(lines) in (items, 1) or items == 1):
        return [None] * items
    return [int(line) for line in np.resize(lines, items)]
