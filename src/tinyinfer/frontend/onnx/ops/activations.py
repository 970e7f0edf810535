"""Activation functions, as operators and as the attributes of other operators."""

from collections.abc import Callable
from functools import partial

from tinyinfer.errors import UnsupportedError
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build
from tinyinfer.ir.graph import Node, elementwise
from tinyinfer.nn import activations
from tinyinfer.nn.coordinates import clamp

# The keywords of these functions are ONNX's attributes, with the same defaults.
operator("Relu")(activations.relu)
operator("LeakyRelu")(activations.leaky_relu)
operator("ThresholdedRelu")(activations.thresholded_relu)
operator("Elu")(activations.elu)
operator("Selu")(activations.selu)
operator("Celu")(activations.celu)
operator("HardSigmoid")(activations.hard_sigmoid)
operator("HardSwish")(activations.hard_swish)
operator("Swish")(activations.silu)
operator("Softplus")(activations.softplus)
operator("Softsign")(activations.softsign)
operator("Mish")(activations.mish)
operator("Gelu")(activations.gelu)


@operator("PRelu")
def prelu(x: Node, slope: Node) -> Node:
    return activations.leaky_relu(x, alpha=slope)


def softmax(log: bool, x: Node, *, axis: int | None = None, opset: int) -> Node:
    if opset >= 13:
        return build.softmax(x, -1 if axis is None else axis, log)
    # Before opset 13, all axes from `axis` on count as one.
    rows = build.flatten_from(x, build.normal_axis(1 if axis is None else axis, x.rank))
    return build.reshape(build.softmax(rows, -1, log), x.shape)


operator("Softmax")(partial(softmax, False))
operator("LogSoftmax")(partial(softmax, True))


_NAMED: dict[str, tuple[Callable[..., Node], tuple[str, ...]]] = {
    "relu": (activations.relu, ()),
    "tanh": (partial(elementwise, "tanh"), ()),
    "sigmoid": (partial(elementwise, "sigmoid"), ()),
    "softsign": (activations.softsign, ()),
    "softplus": (activations.softplus, ()),
    "hardswish": (activations.hard_swish, ()),
    "leakyrelu": (activations.leaky_relu, ("alpha",)),
    "thresholdedrelu": (activations.thresholded_relu, ("alpha",)),
    "elu": (activations.elu, ("alpha",)),
    "selu": (activations.selu, ("alpha", "gamma")),
    "hardsigmoid": (activations.hard_sigmoid, ("alpha", "beta")),
    "affine": (lambda x, alpha=1, beta=0: x * alpha + beta, ("alpha", "beta")),
    "scaledtanh": (lambda x, alpha=1, beta=1: elementwise("tanh", x * beta) * alpha, ("alpha", "beta")),
    "clip": (clamp, ("lowest", "highest")),
}


def activation_named(name: str) -> tuple[Callable[..., Node], tuple[str, ...]]:
    """The function that an attribute names, and the names of its parameters."""
    if name.lower() not in _NAMED:
        raise UnsupportedError(f"the activation {name!r} is not supported")
    return _NAMED[name.lower()]
