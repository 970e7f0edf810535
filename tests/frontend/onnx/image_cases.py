"""Cases of the operators that resize, sample or transform images and signals. See `operator_cases`."""

from itertools import product

import numpy as np

from tests.frontend.onnx.operator_cases import IMAGE, Case, X, f, ints, of, w

TRANSFORMS = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
REGIONS = of("f4", [0.3, 1, 6.2, 8], [-3, -2, 2.5, 3], [4, 5, 4.2, 5.1], [1, 0, 12, 15])
ITEMS = of("i8", 1, 0, 0, 1)


def resize(x, scales=None, sizes=None, roi=None, placed="half_pixel", **attributes):
    return Case("Resize", x, roi, scales, sizes, coordinate_transformation_mode=placed, **attributes)


CASES = [
    # Resize
    *(resize(IMAGE, [1, 1, 2.5, 0.6], placed=placed, mode="linear") for placed in TRANSFORMS),
    *(resize(IMAGE, [1, 1, 0.5, 2.0], nearest_mode=rounding) for rounding in ROUNDINGS),
    *(resize(IMAGE, [1, 1, 3, 2.0], placed="asymmetric", nearest_mode=rounding) for rounding in ROUNDINGS),
    resize(IMAGE, sizes=[2, 4, 1, 10], placed="pytorch_half_pixel", mode="linear"),
    resize(IMAGE, sizes=[2, 4, 14, 5], placed="align_corners", mode="cubic"),
    resize(IMAGE, [1, 1, 1.5, 0.8], mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1),
    resize(IMAGE, [1, 1, 0.25, 0.6], mode="linear", antialias=1, exclude_outside=1),
    resize(IMAGE, [1, 1, 0.4, 1.5], mode="cubic", antialias=1, exclude_outside=1),
    resize(IMAGE, sizes=[5, 5], axes=[3, 2], keep_aspect_ratio_policy="not_larger"),
    resize(IMAGE, sizes=[5, 5], axes=[2, 3], keep_aspect_ratio_policy="not_smaller"),
    resize(
        IMAGE,
        None,
        [2, 4, 4, 5],
        [0, 0, 0.2, -0.3, 1, 1, 1.3, 0.9],
        "tf_crop_and_resize",
        mode="linear",
        extrapolation_value=7.0,
    ),
    resize(IMAGE, [1, 1, 0.5, 1.5], roi=[0.0], placed="tf_half_pixel_for_nn", opset=11),
    resize(ints(1, 2, 10, dtype="i1"), [1, 1, 0.7]),
    resize(f(1, 2, 3, 4, 5), [1, 1, 2, 1.5, 0.6], mode="linear"),
    *(Case("Resize", IMAGE, [1, 1, 0.6, 1.7], mode=mode, opset=10) for mode in ("nearest", "linear")),
    Case("Upsample", IMAGE, [1, 1, 2, 1.5], mode="linear", opset=9),
    Case("Upsample", IMAGE, scales=[1.0, 1.0, 2.0, 2.5], opset=7),
    # Sampling
    *(
        Case(
            "GridSample",
            IMAGE,
            f(2, 3, 5, 2) * 1.5,
            mode=mode,
            padding_mode=padding,
            align_corners=number % 2,
        )
        for number, (mode, padding) in enumerate(
            product(("linear", "nearest", "cubic"), ("zeros", "border", "reflection"))
        )
    ),
    Case("GridSample", IMAGE, f(2, 3, 5, 2), mode="bilinear", opset=16),
    Case("GridSample", f(2, 2, 3, 4, 5), f(2, 3, 1, 4, 3)),
    Case("AffineGrid", f(2, 2, 3), [2, 1, 4, 5]),
    Case("AffineGrid", f(2, 3, 4), [2, 1, 3, 4, 2], align_corners=1),
    Case("RoiAlign", IMAGE, REGIONS, ITEMS, output_height=2, output_width=3, sampling_ratio=2, opset=16),
    Case("RoiAlign", IMAGE, REGIONS, ITEMS, output_height=3, output_width=2, opset=16),
    Case("RoiAlign", IMAGE, REGIONS, ITEMS, output_height=2, spatial_scale=0.5, opset=10),
    Case("RoiAlign", IMAGE, REGIONS, ITEMS, output_width=2, mode="max", sampling_ratio=1, opset=16),
    Case(
        "DeformConv",
        IMAGE,
        w(6, 2, 3, 2),
        f(2, 24, 5, 6),
        w(6),
        f(2, 12, 5, 6),
        group=2,
        offset_group=2,
        pads=[1, 0, 1, 0],
        strides=[2, 1],
    ),
    # Transposes of windows
    Case("ConvTranspose", X, w(5, 3, 16), w(3), strides=[8], pads=[4, 4]),
    Case("ConvTranspose", X, w(5, 2, 2), strides=[3], output_padding=[2]),
    Case(
        "ConvTranspose",
        IMAGE,
        w(4, 3, 3, 2),
        w(6),
        group=2,
        strides=[2, 3],
        dilations=[2, 2],
        pads=[1, 0, 2, 1],
    ),
    Case(
        "ConvTranspose",
        IMAGE,
        f(4, 1, 3, 3),
        group=4,
        dilations=[2, 1],
        strides=[1, 2],
        output_padding=[0, 1],
    ),
    *(
        Case("ConvTranspose", IMAGE, w(4, 2, 3, 4), strides=[2, 2], auto_pad=pad)
        for pad in ("SAME_UPPER", "SAME_LOWER")
    ),
    Case("ConvTranspose", IMAGE, w(4, 2, 3, 3), w(2), strides=[3, 2], output_shape=[28, 14]),
    Case("ConvTranspose", f(1, 2, 3, 2, 4), w(2, 3, 2, 3, 2), strides=[2, 1, 2]),
    Case("Col2Im", f(2, 12, 15), [6, 7], [2, 3], strides=[2, 1], dilations=[1, 2], pads=[0, 1, 1, 1]),
    Case("MaxUnpool", f(1, 2, 2), of("i8", [[1, 2], [4, 7]]), kernel_shape=[2], strides=[2]),
    # Signals
    Case("DFT", f(2, 12, 1), onesided=1),
    Case("DFT", f(2, 5, 3, 2), 8, 1, inverse=1),
    Case("DFT", f(2, 6, 3, 2), 4, opset=17),
    Case("DFT", f(1, 2048, 2), inverse=1),
    Case("STFT", f(2, 50, 1), 7, w(16)),
    Case("STFT", f(1, 30, 2), 4, None, 8, onesided=0),
    Case("MelWeightMatrix", 20, 400, 16000, 0.0, 8000.0),
    Case("HannWindow", 12, periodic=0),
    Case("HammingWindow", 12),
    Case("BlackmanWindow", 9),
]

NEWER_CASES = [
    Case("DFT", f(2, 5, 2), inverse=1, onesided=1),
    Case("DFT", f(2, 4, 2), 7, inverse=1, onesided=1),
    resize(IMAGE, [1, 1, 0.3, 0.5], mode="cubic", antialias=1),
    resize(ints(1, 1, 4, 5, low=0, high=256, dtype=np.uint8), [1, 1, 1.25, 1.5], mode="cubic"),
]
