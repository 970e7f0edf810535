import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import tinyinfer as ti
from tinyinfer.inputs.images import ImageOptions, read_image

NOISE = np.random.default_rng(0).integers(256, size=(300, 450, 3), dtype=np.uint8)


def encoded(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def read(data, shape=("n", "h", "w", 3), dtype="uint8", **options):
    info = ti.TensorInfo("x", np.dtype(dtype), shape)
    return read_image(data, "x.png", info, ImageOptions(**options), lambda step: None)


def flat(mode, colour):
    return Image.new(mode, (8, 8), colour)


@pytest.mark.parametrize(
    ("data", "colour"),
    [
        (encoded(flat("RGB", (10, 20, 30)), "WEBP", lossless=True), [10, 20, 30]),
        (encoded(flat("L", 90), "JPEG"), [90] * 3),
        (encoded(flat("1", 1)), [255] * 3),
        (encoded(flat("P", (10, 20, 30))), [10, 20, 30]),
        (encoded(flat("P", (10, 20, 30)), transparency=0), [255] * 3),
        (encoded(flat("RGBA", (0, 0, 255, 51))), [204, 204, 255]),
        (encoded(flat("LA", (0, 0))), [255] * 3),
        (encoded(flat("I;16", 90 * 257)), [90] * 3),
        (encoded(flat("CMYK", (255, 0, 0, 0)), "JPEG"), [0, 255, 255]),
    ],
    ids=["webp", "grey", "bits", "palette", "clear palette", "alpha", "grey alpha", "16-bit", "cmyk"],
)
def test_each_kind_of_pixel_becomes_rgb(data, colour):
    assert read(data).tolist() == [[colour] * 8] * 8


def test_16_bit_grey_keeps_its_precision():
    pixels = read(encoded(flat("I;16", 1000)), (1, 1, 2, 2), "float32", layout="nchw")
    np.testing.assert_allclose(pixels, np.full((1, 2, 2), 1000 / 65535), 1e-6)


def test_the_model_decides_the_channels():
    data = encoded(flat("RGBA", (255, 0, 0, 255)))
    assert read(data, (1, 8, 8, 4))[0, 0].tolist() == [255, 0, 0, 255]
    assert read(data, (1, 1, 8, 8))[:, 0, 0].tolist() == [76]
    assert read(data, bgr=True)[0, 0].tolist() == [0, 0, 255]


def test_an_input_with_no_channel_axis_takes_grey():
    assert read(encoded(flat("RGB", (90, 90, 90))), ("n", 2, 2)).tolist() == [[[90, 90], [90, 90]]]


def test_lab_becomes_grey():
    assert read(encoded(flat("LAB", (255, 128, 128)), "TIFF"), ("n", 1, 2, 2)).min() > 250


@pytest.mark.parametrize(("mode", "value"), [("F", 200), ("I", -5), ("I", 70000)])
def test_values_beyond_black_and_white_are_refused(mode, value):
    with pytest.raises(ti.InputError, match=f"has values from {value} to"):
        read(encoded(flat(mode, value), "TIFF"))


def test_exif_turns_it_upright():
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    assert np.array_equal(read(encoded(Image.fromarray(NOISE), exif=exif)), np.rot90(NOISE, -1))


def test_the_imagenet_preset_is_resize_then_crop_then_normalize():
    image = Image.fromarray(NOISE)
    cropped = np.asarray(image.resize((384, 256), Image.Resampling.BILINEAR))[16:240, 80:304]
    expected = (cropped / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    for shape in (("n", 3, 224, 224), ("n", 3, "h", "w")):
        got = read(encoded(image), shape, "float32", preset="imagenet")
        np.testing.assert_allclose(got, expected.transpose(2, 0, 1), atol=1e-5)


def test_sizes():
    image = Image.fromarray(NOISE)
    data, stretched = encoded(image), image.resize((20, 30), Image.Resampling.BILINEAR)
    assert np.array_equal(read(data, (1, 300, 300, 3)), NOISE[:, 75:375])
    assert np.array_equal(read(data, crop=(100, 50)), NOISE[100:200, 200:250])
    assert np.array_equal(read(data, (1, 30, 20, 3), resize=(30, 20)), stretched)
    assert read(data, resize=100).shape == read(data, (1, 100, "w", 3)).shape == (100, 150, 3)


def test_normalization():
    pixels = read(encoded(flat("L", 51)), dtype="float32", scale=255, mean=(1, 11, 21), std=(10,))
    assert pixels[0, 0].tolist() == [5, 4, 3]


def claiming(side):
    data = encoded(flat("L", 0))
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"data": b"text"}, "is not a PNG"),
        ({"data": encoded(Image.fromarray(NOISE))[:999]}, "cut short"),
        ({"data": claiming(9000)}, "more than 80,000,000 pixels"),
        ({"data": claiming(90000)}, "more than 80,000,000 pixels"),
        ({"resize": 99999}, "more than 80,000,000 pixels"),
        ({"shape": ("n", 16)}, r"is an image, and input 'x' is uint8\[n, 16\]"),
        ({"shape": ("n", "a", "b", "c")}, "pass --layout"),
        ({"crop": (9, 9)}, "too small"),
        ({"mean": (0.5,)}, "cannot apply"),
        ({"shape": (1, 1, 8, 8), "dtype": "float32", "preset": "imagenet"}, "3 values"),
    ],
)
def test_a_fault_is_named(options, cause):
    with pytest.raises(ti.InputError, match=cause):
        read(**{"data": encoded(flat("L", 0))} | options)
