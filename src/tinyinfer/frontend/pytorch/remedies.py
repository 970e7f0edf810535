"""The conditions and replacements that do not fit on a line of the table in `faults`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import torch
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes
from torch.fx.experimental.symbolic_shapes import guard_or_true, statically_known_true, sym_eq
from torch.utils._pytree import tree_map


def is_same(a: Sequence[Any], b: Sequence[Any]) -> bool:
    """Whatever the symbolic sizes are. It adds no guard."""
    return bool(statically_known_true(sym_eq(tuple(a), tuple(b))))


def on_vector(a: Any) -> Any:
    vectors = {name: x.view(1) for name, x in vars(a).items() if torch.is_tensor(x) and not x.ndim}
    return tree_map(lambda x: x.view(()), a.again(**vectors))


def rounded_quotient(a: Any) -> Any:
    x, y = _operands(a)
    return torch.floor_divide(x if a.rounding_mode == "floor" else x - torch.fmod(x, y), y)


def floor_quotient(a: Any) -> Any:
    x, y = _operands(a)
    rest = torch.fmod(x, y)
    whole = ((x - rest) / y).round()
    return torch.where(y == 0, x / y, torch.where(rest.sign() * y < 0, whole - 1, whole))


def remainder(a: Any) -> Any:
    x, y = _operands(a)
    rest = torch.fmod(x, y)
    return torch.where(rest.sign() * y < 0, rest + y, rest)


def _operands(a: Any) -> list[Any]:
    _, dtype = elementwise_dtypes(
        a.self, a.other, type_promotion_kind=ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
    )
    return [
        x.to(dtype) if torch.is_tensor(x) else torch.scalar_tensor(x, dtype=dtype) for x in (a.self, a.other)
    ]


def atan2(a: Any) -> Any:
    y, x = (x if x.is_floating_point() else x.float() for x in _operands(a))
    slope = torch.where(y.abs() == x.abs(), y.sign() * x.sign(), y / x)  # also of two zeros or infinities
    angle = slope.atan()
    return torch.where(x.signbit(), torch.where(y.signbit(), angle - torch.pi, angle + torch.pi), angle)


def has_fractional_steps(a: Any) -> bool:
    is_fractional = any(isinstance(x, float) for x in (a.start, a.end, getattr(a, "step", 1)))
    return is_fractional and (a.dtype or torch.get_default_dtype()) in (torch.float32, torch.float16)


def arange(a: Any) -> Any:
    step = getattr(a, "step", 1)
    turns = torch.arange(math.ceil((a.end - a.start) / step), device=a.device)
    return (turns.float() * step + a.start).to(a.dtype or torch.get_default_dtype())


def has_no_freedom(a: Any) -> bool:
    count = math.prod(a.inp.shape[axis] for axis in a.dims or range(a.inp.ndim))
    return bool(statically_known_true(count <= a.correction))


def cat(a: Any) -> Any:
    kept = [x for x in a.tensors if x.ndim > 1]
    dtype = torch.cat([x.new_empty(0) for x in a.tensors]).dtype
    return a.again(tensors=kept).to(dtype)


def squeeze(a: Any) -> Any:
    chosen = {axis % max(a.self.ndim, 1) for axis in a.dim}
    return a.self.view(
        [size for axis, size in enumerate(a.self.shape) if axis not in chosen or guard_or_true(size != 1)]
    )


def diagonal(a: Any) -> Any:
    x = a.self.movedim((a.dim1, a.dim2), (-2, -1))[..., max(-a.offset, 0) :, max(a.offset, 0) :]
    steps = torch.arange(torch.sym_min(*x.shape[-2:]), device=x.device)
    return x[..., steps, steps]


def diagonal_scatter(a: Any) -> Any:
    x, steps = a.self.movedim((a.dim1, a.dim2), (-2, -1)), torch.arange(a.src.shape[-1], device=a.src.device)
    places = [*[None] * (x.ndim - 2), steps + max(-a.offset, 0), steps + max(a.offset, 0)]
    return torch.ops.aten.index_put(x, places, a.src.to(x.dtype)).movedim((-2, -1), (a.dim1, a.dim2))


def scatter_corner(a: Any) -> Any:
    src = a.src
    for axis, size in enumerate(a.index.shape):
        if not is_same([size], [src.shape[axis]]):  # a slice's size would not be known to be `size`
            src = src.index_select(axis, torch.arange(size, device=src.device))
    return a.again(src=src)


def scatter_mean(a: Any) -> Any:
    counts = a.again(self=torch.ones_like(a.self), src=torch.ones_like(a.src), reduce="sum")
    return torch.div(
        a.again(reduce="sum"), counts, rounding_mode=None if counts.is_floating_point() else "floor"
    )


def fills_by_mask(a: Any) -> bool:
    """As in `x[mask] = 0` or `x[:, mask] = 0`."""
    *skipped, mask = a.indices
    is_masked = mask is not None and mask.dtype is torch.bool and all(x is None for x in skipped)
    return is_masked and is_same([a.values.numel()], [1]) and not a.accumulate


def fill_by_mask(a: Any) -> Any:
    *skipped, mask = a.indices
    trailing = a.self.ndim - len(skipped) - mask.ndim
    return torch.where(mask[(..., *[None] * trailing)], a.values.view(()).to(a.self.dtype), a.self)


def batch_norm(a: Any) -> Any:
    tensors = (a.input, a.weight, a.bias, a.running_mean, a.running_var)
    y, *_ = torch.ops.aten._native_batch_norm_legit_functional(*tensors, False, a.momentum, a.eps)
    return y, a.running_mean.new_zeros(0), a.running_var.new_zeros(0)


def even_window(a: Any) -> list[int] | None:
    """That of an adaptive pool, if it has only one."""
    pairs = list(zip(a.self.shape[-len(a.output_size) :], a.output_size, strict=True))
    is_even = all(
        isinstance(old, int) and isinstance(new, int) and new and not old % new for old, new in pairs
    )
    return [old // new for old, new in pairs] if is_even else None


def _resized_axes(a: Any) -> list[tuple[Any, Any, float | None]]:
    """The old size, the new size and the scale of each."""
    scales = [value for name, value in vars(a).items() if name.startswith("scales")]
    return list(zip(a.self.shape[2:], a.output_size, scales, strict=True))


def has_own_scale(a: Any) -> bool:
    """One that is not the ratio of the sizes, since the new size was rounded down."""
    scales = [(old, new, Fraction(scale)) for old, new, scale in _resized_axes(a) if scale]
    is_exact = all(is_same([old * x.numerator], [new * x.denominator]) for old, new, x in scales)
    return not is_exact and not a.align_corners


def has_moot_scale(a: Any) -> bool:
    """Some kernels take a short cut where the size stays or doubles, whatever the scale."""
    axes = _resized_axes(a)
    return any(scale and scale != n and is_same([n * old], [new]) for old, new, scale in axes for n in (1, 2))


def may_round_otherwise(a: Any) -> bool:
    """PyTorch finds the nearest element in float32, and the engine exactly."""

    def is_alike(old: Any, new: Any, scale: float | None) -> bool:
        if not (isinstance(old, int) and isinstance(new, int)):
            return any(is_same([old * x], [new]) and scale in (None, x) for x in (1, 2, 4, 8, 16))
        step = np.float32(1 / scale) if scale else np.float32(old) / np.float32(new)
        rounded = (np.arange(new, dtype=np.float32) * step).astype(np.int64)
        return (not scale or old * scale == new) and np.array_equal(rounded, np.arange(new) * old // new)

    return not all(is_alike(*axis) for axis in _resized_axes(a))


def has_odd_heads(a: Any) -> bool:
    query, key, value = (x.shape for x in (a.query, a.key, a.value))
    if not len(query) == len(key) == len(value) == 4:
        return True
    return bool(key[:2] != value[:2] or query[0] != key[0] or (query[1] != key[1]) != a.enable_gqa)


def has_narrow_mask(a: Any) -> bool:
    return a.attn_mask is not None and not is_same(a.attn_mask.shape[-1:], a.key.shape[-2:-1])


def with_wide_mask(a: Any) -> Any:
    return a.again(attn_mask=a.attn_mask.expand(*a.attn_mask.shape[:-1], a.key.shape[-2]))
