"""Cases of the operators on 8-bit and packed numbers. See `operator_cases`."""

import numpy as np
from onnx import helper

from tests.frontend.onnx.operator_cases import HALVES, Case, X, f, fixed, ints, of, w
from tests.frontend.onnx.transformer_cases import ms


def u8(*shape):
    return ints(*shape, low=0, high=256, dtype=np.uint8)


def i8(*shape):
    return ints(*shape, low=-128, high=128, dtype=np.int8)


def scales(*shape):
    return fixed(np.asarray(abs(f(*shape)) / 50 + np.float32(0.01)))


def n_bits(rows, depth, columns, *others, bits=4, block_size=32):
    blocks = -(-depth // block_size)
    packed = fixed(u8(columns, blocks, block_size * bits // 8))
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block_size}
    return Case(
        "com.microsoft.MatMulNBits", f(2, rows, depth), packed, scales(columns, blocks), *others, **sizes
    )


def softmax(opset):
    """It has an attribute of the same name as `Case`'s own keyword."""
    case = ms("QLinearSoftmax", u8(2, 3, 4), 0.021, MIDDLE, 1 / 256, fixed(np.array(0, np.uint8)), axis=1)
    case.model.graph.node[0].attribute.append(helper.make_attribute("opset", opset))
    return case


MIDDLE = fixed(np.array(131, np.uint8))
# Their sums pass 2**24, where float32 would round them.
BRIGHT_ROWS, BRIGHT_COLUMNS = u8(3, 1501) | 0xF0, u8(1501, 6) | 0xF0

CASES = [
    Case("QuantizeLinear", X * 9, 0.1, MIDDLE),
    Case("QuantizeLinear", HALVES * 3, 3.0),
    Case("QuantizeLinear", X, scales(5), fixed(i8(5))),
    Case("QuantizeLinear", X, scales(3, 5, 3), fixed(i8(3, 5, 3)), axis=2, block_size=3),
    Case("QuantizeLinear", X, 1e-4, output_dtype=5),
    Case("QuantizeLinear", of("f4", 0, -np.inf), np.inf, fixed(np.array(3, np.int8))),
    Case("DequantizeLinear", u8(3, 5), 0.5, MIDDLE),
    Case("DequantizeLinear", i8(3, 5), scales(3), fixed(i8(3)), axis=0),
    Case("DequantizeLinear", ints(4, 6, dtype=np.int32), scales(4, 2), block_size=4),
    Case("com.microsoft.QuantizeLinear", X, 0.1, MIDDLE),
    Case("com.microsoft.DequantizeLinear", u8(3, 5), 0.5, MIDDLE),
    *(Case("DynamicQuantizeLinear", x, outputs=3) for x in (X, abs(X), -abs(X), 0 * X)),
    Case("MatMulInteger", BRIGHT_ROWS, fixed(BRIGHT_COLUMNS)),
    Case("MatMulInteger", u8(2, 3, 384), fixed(u8(384, 8)), MIDDLE, fixed(u8(8))),
    Case("MatMulInteger", i8(2, 1, 3, 300), i8(4, 300, 5)),
    Case("QLinearMatMul", u8(2, 3, 40), 0.02, MIDDLE, fixed(u8(40, 5)), scales(5), fixed(u8(5)), 0.7, MIDDLE),
    Case("ConvInteger", u8(1, 128, 4, 4) | 0xF0, fixed(u8(4, 128, 3, 3) | 0xF0), pads=[1, 1, 1, 1]),
    Case(
        "ConvInteger",
        u8(2, 4, 6, 5),
        u8(6, 2, 2, 3),
        MIDDLE,
        MIDDLE,
        group=2,
        pads=[1, 0, 0, 1],
        strides=[2, 1],
    ),
    Case("ConvInteger", u8(1, 4, 9), fixed(u8(4, 1, 3)), MIDDLE, group=4, auto_pad="SAME_UPPER"),
    Case(
        "QLinearConv",
        u8(1, 3, 5, 5),
        0.02,
        MIDDLE,
        fixed(u8(4, 3, 3, 3)),
        scales(4),
        MIDDLE,
        0.5,
        MIDDLE,
        fixed(of("i4", 5, -900, 7000, 0)),
    ),
    Case(
        "com.microsoft.MatMulIntegerToFloat",
        u8(3, 20),
        fixed(u8(20, 4)),
        0.1,
        scales(4),
        MIDDLE,
        fixed(u8(4)),
        w(4),
    ),
    Case("com.microsoft.DynamicQuantizeMatMul", X, fixed(u8(7, 4)), 0.01, MIDDLE, w(4)),
    ms("DynamicQuantizeMatMul", f(7), fixed(u8(2, 7, 4)), scales(2, 1, 4)),
    ms("QLinearAdd", u8(3, 5), 0.021, MIDDLE, u8(5), 0.0137, MIDDLE, 0.0313, MIDDLE),
    ms("QLinearMul", i8(3, 5), 0.021, fixed(i8()), i8(3, 1), 0.0137, fixed(i8()), 0.0313),
    ms("QLinearSigmoid", u8(3, 5), 0.021, MIDDLE, 0.004, fixed(np.array(2, np.uint8))),
    ms("QLinearLeakyRelu", u8(3, 5), 0.021, MIDDLE, 0.0137, MIDDLE, alpha=0.2),
    ms("QLinearConcat", 0.0313, MIDDLE, u8(3, 5), 0.021, MIDDLE, u8(3, 2), 0.0137, MIDDLE, axis=-1),
    ms("QLinearWhere", X > 0, u8(7), 0.021, MIDDLE, u8(5, 1), 0.0137, MIDDLE, 0.0313, MIDDLE),
    ms("QLinearAveragePool", u8(1, 2, 5, 4), 0.021, MIDDLE, 0.0137, MIDDLE, kernel_shape=[3, 2]),
    ms(
        "QLinearAveragePool",
        *(u8(1, 4, 6, 2), 0.021, MIDDLE, 0.0137, MIDDLE),
        kernel_shape=[3, 3],
        strides=[2, 2],
        ceil_mode=1,
        channels_last=1,
        count_include_pad=1,
    ),
    ms("QLinearGlobalAveragePool", u8(2, 3, 5, 4), 0.021, MIDDLE, 0.0037, MIDDLE),
    ms("QLinearGlobalAveragePool", u8(2, 3, 5, 4), 0.021, MIDDLE, 0.0037, MIDDLE, channels_last=1),
    softmax(opset=13),
    softmax(opset=11),
    ms("QGemm", u8(3, 9), 0.02, MIDDLE, fixed(u8(4, 9)), scales(4), fixed(u8(4)), transB=1, alpha=0.5),
    ms(
        "QGemm",
        u8(9, 3),
        0.02,
        MIDDLE,
        fixed(u8(9, 2)),
        0.01,
        MIDDLE,
        of("i4", 900, -7),
        0.07,
        MIDDLE,
        transA=1,
    ),
    ms(
        "QAttention",
        u8(2, 3, 8),
        fixed(u8(8, 24)),
        w(24),
        0.01,
        0.003,
        of("i4", 3, 2),
        MIDDLE,
        MIDDLE,
        num_heads=2,
    ),
    ms("GatherBlockQuantized", fixed(u8(5, 16)), of("i8", [4, 0], [-2, 0]), scales(5, 2), block_size=16),
    ms(
        "GatherBlockQuantized", fixed(u8(5, 24)), of("i8", 3, 1), scales(5, 3), fixed(u8(5, 2)), block_size=16
    ),
    ms("GatherBlockQuantized", fixed(u8(5, 32)), of("i4", 3), scales(5, 2), block_size=16, bits=8),
    ms("GatherBlockQuantized", fixed(u8(5, 16)), of("i8", 5, -5, -6, 2**40), scales(5, 2), block_size=16),
    ms("MatMulNBits", f(2, 32), u8(0, 1, 16), scales(4, 1), None, None, w(4), K=32, N=4, block_size=32),
    n_bits(1, 64, 8),
    n_bits(20, 80, 6, fixed(u8(6, 2)), None, w(6)),
    n_bits(3, 64, 4, w(4, 4), block_size=16),
    n_bits(3, 64, 4, bits=8),
    n_bits(3, 64, 4, bits=2),
    n_bits(3, 200, 5, w(5, 2), block_size=128),
    n_bits(2, 192, 5, fixed(u8(5, 3)), bits=8, block_size=64),
]
