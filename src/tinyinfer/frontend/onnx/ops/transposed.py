"""The transposes of convolution, of pooling, and of cutting an image into patches."""

from collections.abc import Sequence

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.ops.operands import dims, ints
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.frontend.onnx.ops.windows import AutoPad, windows_of
from tinyinfer.ir import build
from tinyinfer.ir.dims import ceil_div, element_count
from tinyinfer.ir.graph import Node, elementwise
from tinyinfer.ir.ops import Window
from tinyinfer.nn.coordinates import below, positions, total, with_trailing_axes, within


@operator("ConvTranspose")
def conv_transpose(
    x: Node,
    weight: Node,
    bias: Node | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Node:
    """With a stride of s, every s-th result meets the same taps. Each of those s *phases* is an ordinary
    convolution, so one convolution with s times the filters makes them all, and a view interleaves them."""
    rank, filters = x.rank - 2, weight.shape[1]
    kernel = [int(dim) for dim in weight.shape[2:]]
    if kernel_shape and list(kernel_shape) != kernel:
        raise ModelError("the kernel's shape differs from the weights'")
    padding: AutoPad = "NOTSET" if auto_pad in ("NOTSET", "") else "VALID"
    given = windows_of(x, kernel, strides, dilations, pads, padding)
    windows, crops = [], []
    for axis, (length, window) in enumerate(zip(x.shape[2:], given, strict=True)):
        window.positions(window.reach)  # refuses a stride, dilation or pad that makes no sense
        extra = output_padding[axis] if output_padding else 0
        uncropped = (length - 1) * window.stride + window.reach + extra
        start, kept = window.before, uncropped - window.before - window.after
        if output_shape or auto_pad.startswith("SAME"):
            kept = output_shape[axis - rank] if output_shape else length * window.stride
            spare = max(uncropped - kept, 0)
            start = spare // 2 if auto_pad == "SAME_UPPER" else spare - spare // 2
        weight, dilation = _by_phase(weight, 2 + 2 * axis, window)
        taps = int(weight.shape[2 + 2 * axis])
        after = max(ceil_div(start + kept, window.stride) - length, 0)
        windows.append(Window(taps, 1, dilation, (taps - 1) * dilation, after))
        crops.append((start, kept))

    # [group, channel, filter, tap, phase, ...] becomes [tap, ..., channel, (group, phase, ..., filter)].
    phases, channels = weight.shape[3::2], weight.shape[0] // group
    weight = build.reshape(weight, (group, channels, *weight.shape[1:]))
    weight = build.transpose(weight, (*range(3, weight.rank, 2), 1, 0, *range(4, weight.rank, 2), 2))
    wide = element_count((group, *phases, filters))
    weight = build.reshape(weight, (*weight.shape[: rank + 1], wide))
    y = build.conv(build.move_axis(x, 1, -1), weight, windows, group)
    if bias is not None:
        bias = build.reshape(bias, (group, *[1] * rank, filters))
        y = y + build.reshape(build.broadcast(bias, (group, *phases, filters)), (wide,))

    batch, *space = y.shape[:-1]
    interleaved = [axis for place in range(1, rank + 1) for axis in (place, place + rank + 1)]
    y = build.reshape(y, (batch, *space, group, *phases, filters))
    y = build.transpose(y, (0, *interleaved, rank + 1, 2 * rank + 2))
    y = build.reshape(y, (batch, *map(element_count, zip(space, phases, strict=True)), group * filters))
    for axis, crop in enumerate(crops, 1):
        y = build.slice_axis(y, axis, *crop)
    return build.move_axis(y, -1, 1)


def _by_phase(weight: Node, axis: int, window: Window) -> tuple[Node, int]:
    """`axis` split into taps, last one first, and phases; and the dilation left for the convolution."""
    before, after, stride = weight.shape[:axis], weight.shape[axis + 1 :], window.stride
    spacing, dilation = (1, window.dilation) if stride == 1 else (window.dilation, 1)
    reach = (window.size - 1) * spacing + 1
    taps = ceil_div(reach, stride)
    weight = build.pad_axis(
        build.reshape(weight, (*before, window.size, 1, *after)), axis + 1, 0, spacing - 1
    )
    weight = build.slice_axis(build.reshape(weight, (*before, window.size * spacing, *after)), axis, 0, reach)
    weight = build.pad_axis(weight, axis, 0, taps * stride - reach)
    weight = build.reshape(weight, (*before, taps, stride, *after))
    return build.slice_axis(weight, axis, taps - 1, taps, -1), dilation


@operator("MaxUnpool")
def max_unpool(
    x: Node,
    places: Node,
    output_shape: Node | None = None,
    *,
    kernel_shape: Sequence[int],
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Node:
    windows = windows_of(x, kernel_shape, strides, (), pads, "NOTSET")
    space = (
        (length - 1) * w.stride + w.size - w.before - w.after
        for length, w in zip(x.shape[2:], windows, strict=True)
    )
    shape = [*x.shape[:2], *space] if output_shape is None else dims(output_shape)
    zeros = build.full((element_count(shape),), 0, x.dtype)
    rows = below(build.reshape(places, (x.size,)), zeros.size)
    return build.reshape(build.scatter(zeros, rows, build.reshape(x, (x.size,)), None), shape)


@operator("Col2Im")
def columns_to_image(
    columns: Node,
    image_shape: Node,
    block_shape: Node,
    *,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Node:
    """One axis at a time, each pixel adds up the taps that lie on it."""
    space, block, batch = dims(image_shape), ints(block_shape), columns.shape[0]
    image = build.full((1, 1, *space), 0, columns.dtype)
    windows = windows_of(image, block, strides, dilations, pads, "NOTSET")
    places = [window.positions(length) for window, length in zip(windows, space, strict=True)]
    x = build.reshape(columns, (batch, columns.shape[1] // element_count(block), *block, *places))
    for done, (window, length, count) in enumerate(zip(windows, space, places, strict=True)):
        axis = 2 + done
        x = build.move_axis(x, 2 + len(space), axis + 1)
        x = build.reshape(x, (*x.shape[:axis], window.size * count, *x.shape[axis + 2 :]))
        tap = positions(window.size)
        start = positions(length, 1) + window.before - tap * window.dilation
        place = start / window.stride
        is_exact = elementwise("equal", place * window.stride, start)
        lies_on = elementwise("and", is_exact, within(place, 0, count))
        read = build.gather(x, build.where(lies_on, tap * count + place, 0), axis)
        x = total(build.where(with_trailing_axes(lies_on, x.rank - 1 - axis), read, 0), axis + 1)
    return x
