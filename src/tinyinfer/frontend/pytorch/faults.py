"""The calls that PyTorch's exporter translates wrongly or not at all, and what to do instead.

`python -m tests.fuzz.aten` finds them. In the table, `a` has a call's arguments by name.
"""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import guard_or_true

from tinyinfer.frontend.pytorch import remedies

aten = torch.ops.aten


class Fault(NamedTuple):
    operators: str
    reason: str
    applies: Callable[[Any], object] = lambda a: True
    # The same in other operators, or by PyTorch's own decomposition. With neither, the call is refused.
    instead: Callable[[Any], Any] | Literal["decompose"] | None = None


def _is_integer(a: Any) -> bool:
    return not any(
        isinstance(x, float) or getattr(x, "dtype", torch.int8).is_floating_point for x in vars(a).values()
    )


def _is_given(x: Any) -> bool:
    return x is not None


_LINEAR = "upsample_linear1d upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d"
_ANTIALIASED = "_upsample_bilinear2d_aa _upsample_bicubic2d_aa"
_NEAREST = "upsample_nearest1d upsample_nearest2d upsample_nearest3d"
_SHIFTS = "bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar __lshift__.Scalar"
_SCATTERS = "scatter.src scatter_add scatter_reduce.two"
_ALONG_AXES = (
    "amax amin all.dim all.dims any.dim any.dims max.dim min.dim mean.dim prod.dim_int logsumexp topk "
    f"linalg_vector_norm scatter.value {_SCATTERS}"
)

# fmt: off
FAULTS = (
    Fault(_ALONG_AXES, "mistakes a scalar", lambda a: not a.self.ndim, remedies.on_vector),
    # Arithmetic
    Fault("div.Tensor_mode div.Scalar_mode", "divides integers as floats, and rounds floats twice",
          lambda a: a.rounding_mode == "floor" or (a.rounding_mode and _is_integer(a)),
          remedies.rounded_quotient),
    Fault("floor_divide", "rounds twice", lambda a: not _is_integer(a), remedies.floor_quotient),
    Fault("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", "loses digits",
          lambda a: not _is_integer(a), remedies.remainder),
    Fault(f"{_SHIFTS} {_SHIFTS.replace('left', 'right').replace('lsh', 'rsh')}", "gives signed bytes",
          lambda a: a.self.dtype is torch.uint8, lambda a: a.again(self=a.self.int()).byte()),
    Fault("ceil floor round trunc", "needs floats", _is_integer, lambda a: a.self.clone()),
    Fault("isnan", "needs floats", _is_integer, lambda a: torch.zeros_like(a.self, dtype=torch.bool)),
    Fault("add.Tensor", "needs numbers",
          lambda a: all(getattr(x, "dtype", type(x)) in (bool, torch.bool) for x in (a.self, a.other)),
          lambda a: a.self | (a.other & bool(a.alpha))),
    Fault("atan2", "gives -pi for pi", instead=remedies.atan2),
    Fault("signbit", "misses -0", lambda a: not _is_integer(a), lambda a: (a.self < 0) | (1 / a.self < 0)),
    Fault("logaddexp logaddexp2", "overflows", instead="decompose"),
    Fault("logcumsumexp erfc special_erfcx", "underflows"),
    Fault("xlogy.Tensor heaviside", "mistakes NaN", instead="decompose"),
    Fault("sign", "keeps NaN", lambda a: not _is_integer(a),
          lambda a: (a.self > 0).to(a.self.dtype) - (a.self < 0).to(a.self.dtype)),
    Fault("angle", "mistakes NaN",
          instead=lambda a: torch.where(a.self < 0, torch.pi, a.self.clamp(max=0) * 1.0)),
    Fault("elu", "scales positive inputs too", lambda a: a.input_scale != 1, "decompose"),
    Fault("baddbmm addbmm addmv", "lets NaN through a beta of 0",
          lambda a: a.beta == 0, lambda a: a.again(self=a.self.new_zeros(()), beta=1)),
    Fault("hamming_window hann_window blackman_window histc _linalg_det", "follows another definition"),
    Fault("arange.start arange.start_step", "counts in float32",
          remedies.has_fractional_steps, remedies.arange),
    Fault("linspace.Tensor_Tensor linspace.Tensor_Scalar linspace.Scalar_Tensor", "rounds otherwise"),
    # Reductions
    Fault("sum sum.dim_IntList mean.dim prod.dim_int cumsum", "widens after it has reduced",
          lambda a: (a.dtype or (_is_integer(a) and torch.int64) or a.self.dtype) != a.self.dtype,
          lambda a: a.again(self=a.self.to(a.dtype or torch.int64))),
    Fault("amax amin mean.dim linalg_vector_norm", "needs its axes",
          lambda a: not a.dim and a.self.ndim, lambda a: a.again(dim=list(range(a.self.ndim)))),
    Fault("argmax argmin", "drops axes",
          lambda a: a.dim is None and a.keepdim, lambda a: a.again(keepdim=False).view([1] * a.self.ndim)),
    Fault("all.dims any.dims", "takes no axes for all",
          lambda a: _is_given(a.dim) and not a.dim, lambda a: (a.self != 0).to(a.again(dim=None).dtype)),
    Fault("prims.var", "divides by a negative count", remedies.has_no_freedom),
    Fault("sort.stable", "is missing",  # the engine's TopK is stable
          instead=lambda a: aten.sort.default(a.self, a.dim, a.descending)),
    # Moving elements
    Fault("copy", "does not broadcast", lambda a: not remedies.is_same(a.self.shape, a.src.shape),
          lambda a: a.again(src=a.src.expand(a.self.shape))),
    Fault("squeeze.dim", "needs a size of 1",
          lambda a: a.self.ndim and guard_or_true(a.self.shape[a.dim] != 1),
          lambda a: aten.alias(a.self)),
    Fault("squeeze.dims", "is missing", instead=remedies.squeeze),
    Fault("t transpose.int", "renames its input", lambda a: a.self.ndim < 2, lambda a: aten.alias(a.self)),
    Fault("repeat", "renames its input", lambda a: not a.repeats, lambda a: a.self.clone()),
    Fault("take", "reads a scalar on the host", lambda a: not a.index.ndim,
          lambda a: a.again(index=a.index.view(1)).view(())),
    Fault("bucketize.Tensor", "reads a scalar on the host", lambda a: not a.self.ndim, remedies.on_vector),
    Fault("cat", "keeps empty vectors", lambda a: len({x.ndim for x in a.tensors}) > 1, remedies.cat),
    Fault("diagonal diagonal_copy", "spreads NaN and infinity", instead=remedies.diagonal),
    Fault("diagonal_scatter", "is missing", instead=remedies.diagonal_scatter),
    Fault(_SCATTERS, "needs as many values as indices",
          lambda a: a.index.ndim == a.src.ndim and not remedies.is_same(a.index.shape, a.src.shape),
          remedies.scatter_corner),
    Fault("scatter_reduce.two", "does not average", lambda a: a.reduce == "mean", remedies.scatter_mean),
    Fault("index_put", "counts the mask on the host", remedies.fills_by_mask, remedies.fill_by_mask),
    # Layers
    Fault("avg_pool2d avg_pool3d", "ignores divisor_override", lambda a: a.divisor_override),
    Fault("_adaptive_avg_pool3d", "is missing", remedies.even_window,
          lambda a: aten.avg_pool3d(a.self, remedies.even_window(a))),
    Fault("adaptive_max_pool2d", "is missing", remedies.even_window,
          lambda a: aten.max_pool2d_with_indices(a.self, remedies.even_window(a))),
    Fault(f"{_LINEAR} {_ANTIALIASED}", "interpolates bytes otherwise", lambda a: a.self.dtype is torch.uint8),
    Fault(f"{_LINEAR} {_NEAREST}", "heeds a scale that PyTorch may ignore", remedies.has_moot_scale),
    Fault(_LINEAR, "ignores a fractional scale", remedies.has_own_scale, "decompose"),
    Fault(_ANTIALIASED, "ignores a fractional scale", remedies.has_own_scale),
    Fault(_ANTIALIASED, "aligns corners otherwise", lambda a: a.align_corners),
    Fault(_NEAREST, "may pick a neighbour", remedies.may_round_otherwise, "decompose"),
    Fault("_native_batch_norm_legit_functional native_batch_norm", "ignores training",
          lambda a: a.training, "decompose"),
    Fault("_native_batch_norm_legit_no_training", "returns statistics", instead=remedies.batch_norm),
    Fault("nll_loss_forward", "miscounts the weights", instead="decompose"),
    Fault("im2col col2im", "needs a batch", lambda a: a.self.ndim == (2 if "output_size" in vars(a) else 3),
          lambda a: a.again(self=a.self[None])[0]),
    Fault("lstm.input", "ignores proj_size", lambda a: a.hx[0].shape[2] != a.hx[1].shape[2], "decompose"),
    Fault("scaled_dot_product_attention", "ignores dropout_p", lambda a: a.dropout_p, "decompose"),
    Fault("scaled_dot_product_attention", "needs like shapes", remedies.has_odd_heads, "decompose"),
    Fault("scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu", "pads a narrow mask",
          remedies.has_narrow_mask, remedies.with_wide_mask),
)
# fmt: on

FAULTS_OF: dict[Any, list[Fault]] = {}
for _fault in FAULTS:
    for _name in _fault.operators.split():
        _found = attrgetter(_name)(torch.ops if _name.startswith("prims.") else aten)
        FAULTS_OF.setdefault(getattr(_found, "default", _found), []).append(_fault)


def fault_in(operator: Any, args: Any, kwargs: Any) -> tuple[Fault, Any] | None:
    """The first that applies to a call, and its `a`. `a.again` repeats it with some arguments changed."""
    if operator not in FAULTS_OF:
        return None
    parameters = operator._schema.arguments
    given = {x.name: x.default_value for x in parameters} | kwargs
    given |= {x.name: value for x, value in zip(parameters, args, strict=False)}

    def again(**changes: Any) -> Any:
        values = given | changes
        positional = [values.pop(x.name) for x in parameters if not x.kwarg_only]
        return operator(*positional, **values)

    a = SimpleNamespace(**given, again=again)
    return next(((fault, a) for fault in FAULTS_OF[operator] if fault.applies(a)), None)
