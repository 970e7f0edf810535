"""Normalization layers."""

from collections.abc import Sequence

from tinyinfer.errors import UnsupportedError
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build
from tinyinfer.ir.graph import Node, elementwise
from tinyinfer.nn import norms

# The keywords of these functions are ONNX's attributes, with the same defaults.
operator("InstanceNormalization")(norms.instance_norm)
operator("LpNormalization")(norms.lp_normalize)
operator("LRN")(norms.local_response_norm)


@operator("BatchNormalization", max_outputs=3)
def batch_normalization(
    x: Node,
    scale: Node,
    bias: Node,
    mean: Node,
    variance: Node,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    outputs: int = 1,
) -> list[Node]:
    running = []
    if training_mode:  # the batch's own statistics are used, and the running ones move toward them
        found = [build.reshape(value, mean.shape) for value in norms.moments(x, [0, *range(2, x.rank)])]
        for old, new in zip((mean, variance), found, strict=True):
            running.append(old * momentum + build.cast(new, old.dtype) * (1 - momentum))
        mean, variance = found
    elif outputs > 1:
        raise UnsupportedError("the statistics of training are not supported before opset 14")
    channels = x if spatial else build.reshape(x, (x.shape[0], scale.size))  # else each element is a channel
    y = norms.batch_norm(channels, scale, bias, mean, variance, epsilon)
    return [build.reshape(y, x.shape), *running]


@operator("GroupNormalization")
def group_normalization(
    x: Node,
    scale: Node,
    bias: Node,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    opset: int,
) -> Node:
    return norms.group_norm(x, scale, bias, num_groups, epsilon, by_group=opset < 21)


@operator("LayerNormalization", max_outputs=3)
def layer_normalization(
    x: Node,
    scale: Node,
    bias: Node | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    outputs: int,
) -> Sequence[Node]:
    y = norms.layer_norm(x, scale, bias, epsilon, axis)
    return [y] if outputs == 1 else [y, *statistics(x, epsilon, axis)]


@operator("RMSNormalization")
def rms_normalization(
    x: Node, scale: Node, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Node:
    return norms.rms_norm(x, scale, epsilon, axis)


def statistics(x: Node, epsilon: float, first_axis: int = -1, centered: bool = True) -> tuple[Node, Node]:
    """A norm's optional outputs: the mean, and the inverse of the standard deviation."""
    mean, variance = norms.moments(x, range(build.normal_axis(first_axis, x.rank), x.rank), centered)
    return mean, 1 / elementwise("sqrt", variance + epsilon)
