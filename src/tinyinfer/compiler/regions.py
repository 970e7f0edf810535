"""How a primitive makes one region of its result, and which regions of its operands that takes.

Every size must be static. `slicing` answers a narrower question for sizes that may be symbolic.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from tinyinfer.compiler.rewriting import with_inputs
from tinyinfer.ir import build, ops
from tinyinfer.ir.evaluate import value_of
from tinyinfer.ir.graph import Node, apply, constant
from tinyinfer.ir.types import INT32, INT64, Array

Box: TypeAlias = tuple[range, ...]  # the indices along each axis

_MAX_OVERREAD = 1.25  # the elements that a region of a reshape reads, for each that it holds

_fixed_indices: WeakKeyDictionary[Node, Array] = WeakKeyDictionary()


class Rule(NamedTuple):
    box: Box  # what `make` gives. It holds the box that was asked for, and more if that cannot be made alone
    reads: Sequence[Box]  # of each operand, or several of the only one
    make: Callable[..., Node]  # takes those regions

    def operands(self, node: Node) -> list[tuple[Node, Box]]:
        return list(zip(itertools.cycle(node.inputs), self.reads, strict=False))


def whole(node: Node) -> Box:
    return tuple(range(dim) for dim in node.shape)


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(map(len, box))


def with_axis(box: Box, axis: int, span: range) -> Box:
    return (*box[:axis], span, *box[axis + 1 :])


def intersection(a: Box, b: Box) -> Box:
    return tuple(range(max(x.start, y.start), min(x.stop, y.stop)) for x, y in zip(a, b, strict=True))


def bounding_box(a: Box, b: Box) -> Box:
    return tuple(range(min(x.start, y.start), max(x.stop, y.stop)) for x, y in zip(a, b, strict=True))


def volume(box: Box) -> int:
    return math.prod(map(len, box))


def cropped(x: Node, held: Box, wanted: Box) -> Node:
    """`x` is the region `held` of some value."""
    for axis, (outer, inner) in enumerate(zip(held, wanted, strict=True)):
        x = build.slice_axis(x, axis, inner.start - outer.start, len(inner))
    return x


def rule_for(node: Node, box: Box) -> Rule:
    """A primitive that is not listed is made whole."""
    all_of = [whole(x) for x in node.inputs]

    def same(*operands: Node) -> Node:
        return with_inputs(node, operands)

    match node.op:
        case ops.Elementwise() | ops.Cast() | ops.CheckIndex():
            return Rule(box, [_broadcast_from(x, box) for x in all_of], same)
        case ops.Broadcast():
            return Rule(box, [_broadcast_from(all_of[0], box)], lambda x: build.broadcast(x, shape_of(box)))
        case ops.Transpose() as op:
            return Rule(box, [tuple(box[axis] for axis in op.inverse)], same)
        case ops.Reshape():
            return _reshape(node, box)
        case ops.Slice(axis, start, _, step):
            first, last = (int(start) + box[axis][end] * step for end in (0, -1))
            span = range(min(first, last), max(first, last) + 1)
            moved = (axis, first - span.start, len(box[axis]), step)
            return Rule(box, [with_axis(box, axis, span)], lambda x: build.slice_axis(x, *moved))
        case ops.Roll(axis, start):
            firsts = (box[axis].start + start, box[axis].start + start - len(all_of[0][axis]))
            reads = [with_axis(box, axis, _clip(at, len(box[axis]), all_of[0][axis]).inside) for at in firsts]
            return Rule(box, reads, lambda *xs: build.concat(xs, axis))
        case ops.Pad(pads, fill):
            sides = zip(box, pads, all_of[0], strict=True)
            clips = [_clip(span.start - int(before), len(span), own) for span, (before, _), own in sides]
            left = [(clip.before, clip.after) for clip in clips]
            return Rule(box, [tuple(clip.inside for clip in clips)], lambda x: build.pad(x, left, fill))
        case ops.Concat(axis):
            starts = itertools.accumulate((len(x[axis]) for x in all_of), initial=0)
            spans = (
                _clip(box[axis].start - start, len(box[axis]), x[axis]).inside
                for start, x in zip(starts, all_of, strict=False)
            )
            reads = [with_axis(box, axis, span) for span in spans]
            return Rule(box, reads, lambda *xs: build.concat(xs, axis))
        case ops.Gather() as op:
            return _gather(node, op, box)
        case ops.Windows() as op:
            return _windows(node, op, box)
        case ops.Conv() as op:
            return _conv(node, op, box)
        case ops.Reduce(_, axes):
            return Rule(box, [tuple(all_of[0][n] if n in axes else x for n, x in enumerate(box))], same)
        case ops.Statistics(axes):
            read = tuple(all_of[0][n] if n in axes else x for n, x in enumerate(box[1:]))
            return Rule((range(2), *box[1:]), [read], same)
        case ops.MatMul():
            a, b = (_broadcast_from(x[:-2], box[:-2]) for x in all_of)
            return Rule(box, [(*a, box[-2], all_of[0][-1]), (*b, all_of[1][-2], box[-1])], same)
        case ops.PackedMatMul():
            return Rule((*box[:-1], whole(node)[-1]), [(*box[:-1], all_of[0][-1]), *all_of[1:]], same)
        case ops.Attention() as op:
            return _attention(node, op, box)
        case ops.Softmax() | ops.Normalize() | ops.Scan() | ops.Argsort() | ops.TopK():
            return Rule((*box[:-1], whole(node)[-1]), [(*box[:-1], all_of[0][-1])], same)
        case ops.Sample():
            return Rule(box, [(*box, x[-1]) for x in all_of], same)
        case ops.Search():
            return Rule(box, [all_of[0], box], same)
        case ops.Scatter():  # it drops the updates of rows that it does not have
            first, reads = box[0].start, [box, all_of[1], (all_of[2][0], box[1]), all_of[3]]
            return Rule(box, reads, lambda x, rows, *rest: same(x, rows - first if first else rows, *rest))
    return Rule(whole(node), all_of, same)


def _broadcast_from(operand: Box, box: Box) -> Box:
    aligned = zip(operand, box[len(box) - len(operand) :], strict=True)
    return tuple(own if len(own) == 1 else span for own, span in aligned)


class _Clip(NamedTuple):
    before: int
    inside: range
    after: int


def _clip(start: int, length: int, axis: range) -> _Clip:
    """Which of `length` places from `start` on lie on `axis`, and how many lie before and after it."""
    inside, before = range(max(start, 0), min(start + length, axis.stop)), min(max(-start, 0), length)
    return _Clip(before, inside, length - before - len(inside))


def _under_windows(windows: Sequence[ops.Window], node: Node, box: Box) -> tuple[Box, tuple[ops.Window, ...]]:
    """The pixels that the positions in `box` read, halo included, and the windows that slide over those."""
    pixels, moved = list(whole(node.inputs[0])[1:-1]), list(windows)
    for axis, (window, span) in enumerate(zip(windows, box[1:], strict=False)):
        if len(span) < node.shape[axis + 1]:
            start = span.start * window.stride - int(window.before)
            clip = _clip(start, (len(span) - 1) * window.stride + window.reach, pixels[axis])
            pixels[axis], moved[axis] = clip.inside, replace(window, before=clip.before, after=clip.after)
    return tuple(pixels), tuple(moved)


def _windows(node: Node, op: ops.Windows, box: Box) -> Rule:
    pixels, windows = _under_windows(op.windows, node, box)
    made = (*box[: len(windows) + 1], *(range(window.size) for window in windows), box[-1])

    def make(x: Node) -> Node:
        if 0 in x.shape:
            return build.full(shape_of(made), op.fill, x.dtype)
        return apply(replace(op, windows=windows), x)

    return Rule(made, [(box[0], *pixels, box[-1])], make)


def _conv(node: Node, op: ops.Conv, box: Box) -> Rule:
    pixels, windows = _under_windows(op.windows, node, box)
    *taps, channels, all_filters = whole(node.inputs[1])
    filters, each = box[-1], len(all_filters) // op.groups
    groups = range(filters[0] // each, filters[-1] // each + 1)
    if len(groups) > 1:
        filters = range(groups.start * each, groups.stop * each)
    image = (box[0], *pixels, range(groups.start * len(channels), groups.stop * len(channels)))
    reads = [image, (*taps, channels, filters)]
    return Rule((*box[:-1], filters), reads, lambda x, weight: build.conv(x, weight, windows, len(groups)))


def _attention(node: Node, op: ops.Attention, box: Box) -> Rule:
    """By batch, head and query. A query's position among the keys stays what it was."""
    all_of, first = [whole(x) for x in node.inputs], box[-2].start
    reads = [(*_broadcast_from(x[:-1], box[:-1]), x[-1]) for x in all_of]
    reads[1:3] = [(*_broadcast_from(x[:-2], box[:-2]), *x[-2:]) for x in all_of[1:3]]

    def make(*operands: Node) -> Node:
        extras = op.extras_among(operands)
        if first and op.reach != (None, None):
            starts = extras.get("starts") or build.full([1] * node.rank, 0, INT32)
            extras["starts"] = build.cast(starts, INT32) + first
        return apply(replace(op, extras=tuple(extras)), *operands[:3], *extras.values())

    return Rule((*box[:-1], whole(node)[-1]), reads, make)


def _gather(node: Node, op: ops.Gather, box: Box) -> Rule:
    (data, indices), axis = node.inputs, op.axis
    entries, picked = whole(data)[axis], box[axis : axis + indices.rank]
    read = (*box[:axis], entries, *box[axis + indices.rank :])
    if indices.key:  # as in a resize, where a band of the result reads a band of the source
        if indices not in _fixed_indices:
            _fixed_indices[indices] = np.asarray(value_of(indices).astype(INT64) % len(entries))
        values = _fixed_indices[indices][tuple(slice(span.start, span.stop) for span in picked)]
        if (span := range(values.min(), values.max() + 1)) != entries:
            reads = [with_axis(read, axis, span), picked]
            return Rule(box, reads, lambda x, _: apply(op, x, constant(values - span.start)))
    return Rule(box, [read, picked], lambda x, at: apply(op, x, at))


def _reshape(node: Node, box: Box) -> Rule:
    """Both shapes fall into *runs* of axes with equally many elements. Within a run, a region is widened
    until its elements follow each other in memory."""
    before, after = whole(node.inputs[0]), whole(node)
    outside = [list(itertools.accumulate(shape_of(x), operator.mul, initial=1)) for x in (before, after)]
    read, made, held, wanted = list(before), list(after), [], []
    for low, high in itertools.pairwise(sorted(set(outside[0]) & set(outside[1]))):
        source, result = (slice(counts.index(low), counts.index(high)) for counts in outside)
        made[result] = _hull(_flat(box[result], after[result]), after[result])
        wanted.append(_flat(made[result], after[result]))
        read[source] = _hull(wanted[-1], before[source])
        held.append(_flat(read[source], before[source]))
        if len(held[-1]) > _MAX_OVERREAD * len(wanted[-1]):
            # It crosses from one long row of the operand into the next, so it is parted there.
            rows, axis = next(len(x) for x in read[source] if len(x) > 1), result.start
            border = held[-1].start + rows // 2 * (len(held[-1]) // rows)
            axis += next(n for n, span in enumerate(made[result]) if len(span) > 1)
            middle = max((border - wanted[-1].start) * len(made[axis]) // len(wanted[-1]), 1)
            widened = (*box[: result.start], *made[result], *box[result.stop :])
            return _reshape_in_two(node, widened, axis, middle)

    def make(x: Node) -> Node:
        runs = cropped(build.reshape(x, shape_of(tuple(held))), tuple(held), tuple(wanted))
        return build.reshape(runs, shape_of(tuple(made)))

    return Rule(tuple(made), [tuple(read)], make)


def _reshape_in_two(node: Node, box: Box, axis: int, middle: int) -> Rule:
    boxes = [with_axis(box, axis, span) for span in (box[axis][:middle], box[axis][middle:])]
    rules = [_reshape(node, each) for each in boxes]

    def make(*regions: Node) -> Node:
        count = len(rules[0].reads)
        sides = zip(rules, (regions[:count], regions[count:]), boxes, strict=True)
        return build.concat([cropped(rule.make(*own), rule.box, side) for rule, own, side in sides], axis)

    return Rule(box, [*rules[0].reads, *rules[1].reads], make)


def _flat(box: Sequence[range], axes: Box) -> range:
    """From the first element of `box` to its last, counted in memory."""
    first = last = 0
    for span, axis in zip(box, axes, strict=True):
        first, last = first * len(axis) + span[0], last * len(axis) + span[-1]
    return range(first, last + 1)


def _hull(elements: range, axes: Box) -> Box:
    """The smallest box that holds `elements` and has no gap in memory."""
    hull: list[range] = []
    for number, axis in enumerate(axes):
        stride = volume(axes[number + 1 :])
        first, last = (elements[end] // stride % len(axis) for end in (0, -1))
        hull.append(axis if any(len(span) > 1 for span in hull) else range(first, last + 1))
    return tuple(hull)
