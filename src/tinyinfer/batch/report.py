"""The rows of results.csv: where each result is, and as much of it as suits a spreadsheet."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tinyinfer.batch.folder import Part
from tinyinfer.inputs.classes import class_scores, top_classes
from tinyinfer.inputs.labels import read_labels
from tinyinfer.ir.types import Array

_MAX_VALUES_PER_CELL = 16
_CLASS_COLUMNS = ("item", "rank", "class", "label", "score")


class Report:
    def __init__(self, top: int | None, labels: str | None) -> None:
        self._top, self.labels_file = top, labels
        self._labels: dict[int, list[str]] = {}  # by the number of classes, which only a result shows
        self._outputs: list[str] = []
        self._has_lines = False
        self.unranked = 0  # how many files have an item with no class

    @property
    def columns(self) -> list[str]:
        results = _CLASS_COLUMNS if self._top else self._outputs
        return ["input", "error", "part", "row", *results, *(["line"] if self._has_lines else [])]

    def padded(self, row: list[Any]) -> list[Any]:
        return row + [None] * (len(self.columns) - len(row))

    def rows_by_input(self, part: Part) -> Iterator[tuple[str, list[list[Any]]]]:
        self._outputs = [f"outputs/{name}" for name in part.outputs]
        self._has_lines |= part.lines is not None
        for row, name in enumerate(part.names):
            outputs = {key: array[row, ...] for key, array in part.outputs.items()}
            results = self._results(outputs, None if part.lines is None else part.lines[row])
            self.unranked += any(error for error, _ in results)
            yield name, [[name, error, part.file, row, *cells] for error, cells in results]

    def _results(self, outputs: dict[str, Array], lines: Array | None) -> list[tuple[str | None, list[Any]]]:
        """For each row of the report, its error and its cells."""
        if self._top is None:
            return [(None, [_in_a_cell(array) for array in (*outputs.values(), lines) if array is not None])]
        scores = class_scores(*next(iter(outputs.items())))
        count = scores.shape[1]
        if self.labels_file and count not in self._labels:
            self._labels[count] = read_labels(self.labels_file, count)
        keys = _CLASS_COLUMNS if lines is None else (*_CLASS_COLUMNS, "line")
        return [
            ("the scores hold NaN" if found["class"] is None else None, [found[key] for key in keys])
            for found in top_classes(scores, self._top, self._labels.get(count), lines)
        ] or [(None, [])]  # a file of no items


def _in_a_cell(array: Array) -> Any:
    return array.squeeze().tolist() if array.size <= _MAX_VALUES_PER_CELL else None
