"""Sampling from a whole vocabulary in three kernels, without sorting it.

1. `sample_summarize`: a workgroup for each segment of a row finds its best token and its sum of exponentials.
2. `sample_bin`: it gives each token an integer weight, and groups the segment's tokens into bins by logit.
3. `sample_pick`: a workgroup for each row finds the bin in which a filter cuts, and reads only that bin's
   tokens to find the cut exactly. The draw then picks a segment, and a token in it.

Sums of integers do not depend on their order, so atomics leave the result the same in every run.
"""

from __future__ import annotations

from functools import partial

from tinyinfer.ir.dims import ceil_div, expr_of, exprs_of
from tinyinfer.ir.expr import Integer, unravel
from tinyinfer.ir.graph import Node, placeholder
from tinyinfer.ir.ops.sampling import MAX_LOGIT, MAX_TEMPERATURE, MIN_TEMPERATURE, SETTINGS
from tinyinfer.kernels.kernel import Group, Kernel
from tinyinfer.kernels.shader import Axis, Shader

_THREADS = 256  # also the number of bins, and the most segments in a row
_MIN_TOKENS_PER_THREAD = 4


def generate(group: Group, anchor: Node) -> list[Kernel]:
    logits, settings, allowed = anchor.inputs
    rows, vocabulary = logits.shape[0], int(logits.shape[1])
    per_thread = max(_MIN_TOKENS_PER_THREAD, -(-vocabulary // _THREADS**2))
    span = per_thread * _THREADS
    segments = ceil_div(vocabulary, span)
    record = 2 * _THREADS + 3 * span + 32  # see `sampling.wgsl`; the last part keeps records aligned
    summaries = placeholder("summaries", allowed.dtype, (rows, segments, 4))
    records = placeholder("records", allowed.dtype, (rows, segments, record))
    stored = group.storing(summaries, records)

    def kernel(name: str, group: Group, workgroups: Integer, **operands: Node) -> Kernel:
        shader = Shader(group)
        for function, operand in {"settings": settings, **operands}.items():
            if operand is records:
                locate = partial(unravel, shape=exprs_of(records.shape))
                shader.loader(function, records, [Axis("quad", expr_of(records.size))], locate)
            else:
                shader.element_loader(function, operand)
        shader.element_epilogue()
        return shader.kernel(
            name,
            name,
            "",
            _THREADS,
            workgroups,
            flops=workgroups * span,
            vocabulary=vocabulary,
            per_thread=per_thread,
            segments=segments,
            record=record,
            setting_names=SETTINGS,
            min_temperature=MIN_TEMPERATURE,
            max_temperature=MAX_TEMPERATURE,
            max_logit=MAX_LOGIT,
        )

    all_segments, given = expr_of(rows * segments), {"logits": logits, "allowed": allowed}
    last = Group(group.root, anchor, stored)
    return [
        kernel("sample_summarize", Group(summaries, summaries, stored), all_segments, **given),
        kernel("sample_bin", Group(records, records, stored), all_segments, summaries=summaries, **given),
        kernel("sample_pick", last, expr_of(rows), summaries=summaries, records=records),
    ]
