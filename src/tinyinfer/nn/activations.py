"""Activation functions."""

import math
from typing import Literal

from tinyinfer.ir import build
from tinyinfer.ir.graph import Node, elementwise
from tinyinfer.nn.coordinates import clamp


def relu(x: Node) -> Node:
    return build.maximum(x, 0)


def leaky_relu(x: Node, *, alpha: Node | float = 0.01) -> Node:
    return build.where(x < 0, x * alpha, x)


def thresholded_relu(x: Node, *, alpha: float = 1.0) -> Node:
    return build.where(x > alpha, x, 0)


def elu(x: Node, *, alpha: float = 1.0) -> Node:
    return build.where(x < 0, elementwise("expm1", x) * alpha, x)


def selu(x: Node, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Node:
    return elu(x, alpha=alpha) * gamma


def celu(x: Node, *, alpha: float = 1.0) -> Node:
    return build.maximum(x, 0) + build.minimum(elementwise("expm1", x / alpha) * alpha, 0)


def hard_sigmoid(x: Node, *, alpha: float = 0.2, beta: float = 0.5) -> Node:
    return clamp(x * alpha + beta, 0, 1)


def hard_swish(x: Node) -> Node:
    return x * hard_sigmoid(x, alpha=1 / 6)


def silu(x: Node, *, alpha: float = 1.0) -> Node:
    """Also called Swish."""
    return x * elementwise("sigmoid", x * alpha)


def softplus(x: Node) -> Node:
    return build.maximum(x, 0) + elementwise("log1p", elementwise("exp", -elementwise("abs", x)))


def softsign(x: Node) -> Node:
    return x / (elementwise("abs", x) + 1)


def mish(x: Node) -> Node:
    return x * elementwise("tanh", softplus(x))


def gelu(x: Node, *, approximate: Literal["none", "tanh"] = "none") -> Node:
    if approximate == "tanh":
        return x * elementwise("sigmoid", (x + x * x * x * 0.044715) * math.sqrt(8 / math.pi))
    return x * 0.5 * (elementwise("erf", x * math.sqrt(0.5)) + 1)
