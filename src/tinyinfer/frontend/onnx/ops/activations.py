"""Activation functions, as operators and as the attributes of other operators."""

from collections.abc import Callable
from functools import partial

from tinyinfer.errors import UnsupportedError
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build
from tinyinfer.ir.dims import element_count
from tinyinfer.ir.graph import Node, elementwise
from tinyinfer.nn import activations
from tinyinfer.nn.coordinates import clamp

# The keywords of these functions are ONNX's attributes, with the same defaults.
operator("Relu")(activations.relu)
operator("ThresholdedRelu")(activations.thresholded_relu)
operator("Elu")(activations.elu)
operator("Selu")(activations.selu)
operator("Celu")(activations.celu)
operator("HardSwish")(activations.hard_swish)
operator("Swish")(activations.silu)
operator("Softplus")(activations.softplus)
operator("Softsign")(activations.softsign)
operator("Mish")(activations.mish)
operator("Gelu")(activations.gelu)


@operator("LeakyRelu")
def leaky_relu(x: Node, *, alpha: float = 0.01) -> Node:
    return activations.leaky_relu(x, alpha)


@operator("PRelu")
def prelu(x: Node, slope: Node) -> Node:
    return activations.leaky_relu(x, slope)


@operator("HardSigmoid")
def hard_sigmoid(x: Node, *, alpha: float = 0.2, beta: float = 0.5) -> Node:
    return activations.hard_sigmoid(x, alpha, beta)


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
    "relu": (activations.relu, ()),
    "tanh": (partial(elementwise, "tanh"), ()),
    "sigmoid": (partial(elementwise, "sigmoid"), ()),
    "softsign": (activations.softsign, ()),
    "softplus": (activations.softplus, ()),
    "hardswish": (activations.hard_swish, ()),
    "leakyrelu": (leaky_relu, ("alpha",)),
    "thresholdedrelu": (activations.thresholded_relu, ("alpha",)),
    "elu": (activations.elu, ("alpha",)),
    "selu": (activations.selu, ("alpha", "gamma")),
    "hardsigmoid": (hard_sigmoid, ("alpha", "beta")),
    "affine": (lambda x, alpha=1, beta=0: x * alpha + beta, ("alpha", "beta")),
    "scaledtanh": (lambda x, alpha=1, beta=1: elementwise("tanh", x * beta) * alpha, ("alpha", "beta")),
    "clip": (clamp, ("lowest", "highest")),
}


def activation_named(name: str) -> tuple[Callable[..., Node], tuple[str, ...]]:
    """The function that an attribute names, and the names of its parameters."""
    if name.lower() not in _NAMED:
        raise UnsupportedError(f"the activation {name!r} is not supported")
    return _NAMED[name.lower()]
