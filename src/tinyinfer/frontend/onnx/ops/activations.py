"""Activation functions."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

from tinyinfer.errors import UnsupportedError
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build
from tinyinfer.ir.dims import element_count
from tinyinfer.ir.graph import Node, elementwise


@operator("Relu")
def relu(x: Node) -> Node:
    return build.maximum(x, 0)


@operator("LeakyRelu")
def leaky_relu(x: Node, *, alpha: float = 0.01) -> Node:
    return build.where(x < 0, x * alpha, x)


@operator("PRelu")
def prelu(x: Node, slope: Node) -> Node:
    return build.where(x < 0, x * slope, x)


@operator("ThresholdedRelu")
def thresholded_relu(x: Node, *, alpha: float = 1.0) -> Node:
    return build.where(x > alpha, x, 0)


@operator("Elu")
def elu(x: Node, *, alpha: float = 1.0) -> Node:
    return build.where(x < 0, elementwise("expm1", x) * alpha, x)


@operator("Selu")
def selu(x: Node, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Node:
    return elu(x, alpha=alpha) * gamma


@operator("Celu")
def celu(x: Node, *, alpha: float = 1.0) -> Node:
    return build.maximum(x, 0) + build.minimum(elementwise("expm1", x / alpha) * alpha, 0)


@operator("HardSigmoid")
def hard_sigmoid(x: Node, *, alpha: float = 0.2, beta: float = 0.5) -> Node:
    return build.minimum(build.maximum(x * alpha + beta, 0), 1)


@operator("HardSwish")
def hard_swish(x: Node) -> Node:
    return x * hard_sigmoid(x, alpha=1 / 6)


@operator("Swish")
def swish(x: Node, *, alpha: float = 1.0) -> Node:
    return x * elementwise("sigmoid", x * alpha)


@operator("Softplus")
def softplus(x: Node) -> Node:
    return build.maximum(x, 0) + elementwise("log1p", elementwise("exp", -elementwise("abs", x)))


@operator("Softsign")
def softsign(x: Node) -> Node:
    return x / (elementwise("abs", x) + 1)


@operator("Mish")
def mish(x: Node) -> Node:
    return x * elementwise("tanh", softplus(x))


@operator("Gelu")
def gelu(x: Node, *, approximate: Literal["none", "tanh"] = "none") -> Node:
    if approximate == "tanh":
        return x * elementwise("sigmoid", (x + x * x * x * 0.044715) * math.sqrt(8 / math.pi))
    return x * 0.5 * (elementwise("erf", x * math.sqrt(0.5)) + 1)


@operator("Softmax")
def softmax(x: Node, *, axis: int | None = None, opset: int) -> Node:
    return _softmax(x, axis, opset, log=False)


@operator("LogSoftmax")
def log_softmax(x: Node, *, axis: int | None = None, opset: int) -> Node:
    return _softmax(x, axis, opset, log=True)


def _softmax(x: Node, axis: int | None, opset: int, log: bool) -> Node:
    if opset >= 13:
        return build.softmax(x, -1 if axis is None else axis, log)
    # Before opset 13, all axes from `axis` on count as one.
    first = build.normal_axis(1 if axis is None else axis, x.rank)
    rows = build.reshape(x, (*x.shape[:first], element_count(x.shape[first:])))
    return build.reshape(build.softmax(rows, -1, log), x.shape)


_NAMED: dict[str, tuple[Callable[..., Node], tuple[str, ...]]] = {
    "relu": (relu, ()),
    "tanh": (partial(elementwise, "tanh"), ()),
    "sigmoid": (partial(elementwise, "sigmoid"), ()),
    "softsign": (softsign, ()),
    "softplus": (softplus, ()),
    "hardswish": (hard_swish, ()),
    "leakyrelu": (leaky_relu, ("alpha",)),
    "thresholdedrelu": (thresholded_relu, ("alpha",)),
    "elu": (elu, ("alpha",)),
    "selu": (selu, ("alpha", "gamma")),
    "hardsigmoid": (hard_sigmoid, ("alpha", "beta")),
    "affine": (lambda x, alpha=1, beta=0: x * alpha + beta, ("alpha", "beta")),
    "scaledtanh": (lambda x, alpha=1, beta=1: elementwise("tanh", x * beta) * alpha, ("alpha", "beta")),
    "clip": (lambda x, low, high: build.minimum(build.maximum(x, low), high), ("low", "high")),
}


def activation_named(name: str) -> tuple[Callable[..., Node], tuple[str, ...]]:
    """The function that an attribute names, and the names of its parameters."""
    if name.lower() not in _NAMED:
        raise UnsupportedError(f"the activation {name!r} is not supported")
    return _NAMED[name.lower()]
