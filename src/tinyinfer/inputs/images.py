"""Fits an image to a model's input: colours, size, range and layout."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from tinyinfer.errors import InputError, TinyInferWarning
from tinyinfer.ir.model import TensorInfo
from tinyinfer.ir.types import Array

Size: TypeAlias = tuple[int, int]  # height and width
Tell: TypeAlias = Callable[[str], None]

MAX_PIXELS = 80_000_000
_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_IMAGENET_CROP, _IMAGENET_RESIZE = 224, 256


@dataclass(frozen=True)
class ImageOptions:
    preset: Literal["imagenet"] | None = None
    resize: int | Size | None = None  # one number is the shorter side
    crop: Size | None = None
    layout: Literal["nchw", "nhwc"] | None = None
    bgr: bool = False
    scale: float | None = None  # the value of white
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None


def starts_like_image(data: bytes) -> bool:
    return (
        data.startswith((b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"II*\0", b"MM\0*")) or data[8:12] == b"WEBP"
    )


def read_image(data: bytes, what: str, info: TensorInfo, options: ImageOptions, tell: Tell) -> Array:
    """One image for the input `info`, without a batch axis."""
    channels_first, channels, height, width = _image_axes(info, options, what)
    image = _in_colours(_decoded(data, what, tell), channels, what, tell)
    image = _resized(image, height, width, options, what, tell)
    pixels = np.asarray(image, np.float32).reshape(image.height, image.width, -1)
    if pixels.shape[2] < channels:  # 16-bit grey, which Pillow cannot hold in several channels
        pixels = np.dstack([pixels] * 3 + [np.full_like(pixels, 255)])[..., :channels]
    if options.bgr and channels > 1:
        pixels = pixels[..., [2, 1, 0, 3][:channels]]
        tell("put blue first")
    pixels = _normalized(pixels, info, options, tell)
    tell(f"laid out as {'NCHW' if channels_first else 'NHWC'}")
    return np.ascontiguousarray(pixels.transpose(2, 0, 1) if channels_first else pixels)


def _image_axes(
    info: TensorInfo, options: ImageOptions, what: str
) -> tuple[bool, int, int | None, int | None]:
    """Whether the channels come first, and how many there are; the height and the width, if fixed."""
    shape = (None,) * 4 if info.shape is None else info.shape
    dims = [dim if isinstance(dim, int) else None for dim in shape[-3:]]
    if len(shape) in (3, 4):
        first, last = dims[0] in _MODES, dims[2] in _MODES
        is_open_batch = len(shape) == 3 and dims[0] is None and None not in dims[1:] and not last
        if is_open_batch and options.layout is None:  # [batch, height, width], as Keras has grey images
            return True, 1, dims[1], dims[2]
        if options.layout is None and first == last and (first or None in (dims[0], dims[2])):
            raise InputError(f"input {info.name!r} {info} may be NCHW or NHWC: pass --layout")
        channels_first = options.layout == "nchw" if options.layout else first
        channels, height, width = dims if channels_first else (dims[2], dims[0], dims[1])
        if channels is None or channels in _MODES:
            return channels_first, channels or 3, height, width
    raise InputError(
        f"{what} is an image, and input {info.name!r} is {info}: "
        f"it needs {options.layout or 'nchw or nhwc'}, with 1, 3 or 4 channels"
    )


def _decoded(data: bytes, what: str, tell: Tell) -> Image.Image:
    too_large = InputError(f"{what} has more than {MAX_PIXELS:,} pixels, the limit for an image")
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise too_large
        tell(f"read a {image.height}x{image.width} {image.format} in {image.mode}")
        image.load()
        if image.getexif().get(ExifTags.Base.Orientation, 1) in range(2, 9):
            ImageOps.exif_transpose(image, in_place=True)
            tell("turned it upright by its EXIF tag")
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise InputError(f"{what} is not a PNG, JPEG, WebP, BMP, GIF or TIFF image") from None
    except Exception as error:  # Pillow's decoders have no error in common
        raise InputError(f"{what} is cut short or damaged: {error}") from error
    return image


def _in_colours(image: Image.Image, channels: int, what: str, tell: Tell) -> Image.Image:
    """With values from 0 to 255."""
    if image.mode.startswith(("I", "F")):  # `convert` would clip these, not scale them
        values, white = np.asarray(image, np.float32), 1 if image.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= white:
            raise InputError(
                f"{what} has values from {values.min():g} to {values.max():g}, and such an image is read "
                f"as 0 to {white:,}: save it as .npy to keep them"
            )
        return Image.fromarray(values * 255 if white == 1 else values / 257)
    original, mode = image.mode, _MODES[channels]
    if image.mode == "CMYK":
        image = _from_inks(image)
    elif image.mode == "LAB":  # Pillow has no direct way from it to grey
        image = image.convert("RGB")
    if image.has_transparency_data and channels < 4:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        tell("put it on white")
    if original != mode:
        tell(f"converted to {'grey' if mode == 'L' else mode}")
    return image if image.mode == mode else image.convert(mode)


def _from_inks(image: Image.Image) -> Image.Image:
    if profile := image.info.get("icc_profile"):
        try:
            screen = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, io.BytesIO(profile), screen, outputMode="RGB") or image
        except ImageCms.PyCMSError:
            warnings.warn("ignored a CMYK image's damaged colour profile", TinyInferWarning, stacklevel=1)
    return image.convert("RGB")


def _resized(
    image: Image.Image, height: int | None, width: int | None, options: ImageOptions, what: str, tell: Tell
) -> Image.Image:
    own, resize, crop = (image.height, image.width), options.resize, options.crop
    if crop is None and height and width:
        crop = height, width
    if options.preset and resize is None:
        crop = crop or (_IMAGENET_CROP, _IMAGENET_CROP)
        resize = round(max(crop) * _IMAGENET_RESIZE / _IMAGENET_CROP)
    if isinstance(resize, int):
        size = own[0] * resize // min(own), own[1] * resize // min(own)
    elif resize or options.crop:
        size = resize or own
    else:  # just enough to cover whatever sizes the model fixes
        factor = max((height or 0) / own[0], (width or 0) / own[1]) or 1
        size = max(1, round(own[0] * factor)), max(1, round(own[1] * factor))
    crop = crop or (height or size[0], width or size[1])
    if crop[0] > size[0] or crop[1] > size[1]:
        raise InputError(
            f"{what} at {_shown(size)} is too small to give {_shown(crop)}: set a larger --resize"
        )
    if crop[0] * crop[1] > MAX_PIXELS:
        raise InputError(f"{what} at {_shown(crop)} would have more than {MAX_PIXELS:,} pixels")
    if size != own:
        tell(f"resized to {_shown(size)}")
    if crop != size:
        tell(f"cropped to the middle {_shown(crop)}")
    # One step that computes only what is kept, so that a long, thin image takes no more memory.
    top, left = round((size[0] - crop[0]) / 2), round((size[1] - crop[1]) / 2)
    upper, lower = (y * own[0] / size[0] for y in (top, top + crop[0]))
    near, far = (x * own[1] / size[1] for x in (left, left + crop[1]))
    return image.resize(crop[::-1], Image.Resampling.BILINEAR, (near, upper, far, lower))


def _normalized(pixels: Array, info: TensorInfo, options: ImageOptions, tell: Tell) -> Array:
    order = -1 if options.bgr else 1
    mean = options.mean or (_IMAGENET_MEAN[::order] if options.preset else None)
    std = options.std or (_IMAGENET_STD[::order] if options.preset else None)
    if info.dtype is not None and info.dtype.kind != "f":
        if options.mean or options.std or options.scale:
            raise InputError(
                f"input {info.name!r} is {info.dtype}, so --scale, --mean and --std cannot apply"
            )
        tell("kept values from 0 to 255")
        return pixels.round().astype(np.uint8)
    for name, values in (("mean", mean), ("std", std)):
        if values and len(values) not in (1, pixels.shape[2]):
            raise InputError(
                f"--{name} has {len(values)} values, and the input has {pixels.shape[2]} channels"
            )
    scale = options.scale or 1
    tell(f"scaled to [0, {scale:g}]")
    pixels = pixels / np.float32(255 / scale)
    if mean:
        pixels -= np.asarray(mean, np.float32)
        tell(f"subtracted {list(mean)}")
    if std:
        pixels /= np.asarray(std, np.float32)
        tell(f"divided by {list(std)}")
    return pixels


def _shown(size: Size) -> str:
    return f"{size[0]}x{size[1]}"
