"""Reading and writing pictures, which are indexed by x and then y from the bottom left."""

import io
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emberjit import _unsupported

__all__ = ["imread", "imwrite"]

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def _pillow() -> Any:
    try:
        import PIL.Image
        import PIL.ImageOps
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "ti.tools needs Pillow, which is emberjit's extra `images`: pip install pillow",
            name="PIL",
        ) from error
    return PIL


def _as_bytes(values: NDArray[Any]) -> NDArray[np.uint8]:
    if values.dtype.kind == "f":
        values = np.fmin(np.fmax(values, 0, dtype=np.float64), 1) * 255 + 0.5
    elif values.dtype.kind == "u":
        values = values >> (8 * values.itemsize - 8)
    else:
        raise ValueError(
            f"a picture needs floats from 0 to 1, or unsigned integers, but has {values.dtype}"
        )
    return np.asarray(values, np.uint8)


def imwrite(img: object, filename: str | os.PathLike[str]) -> None:
    """Saves a field or an array with 8 bits a channel, in the format that the file's suffix names.

    Its shape is (width, height), with 1 to 4 channels as the element or as a last axis: grey, grey
    and alpha, RGB or RGBA. Floats are clipped to [0, 1], and NaN is 0. Unsigned integers span the
    range of their type.
    """
    if isinstance(img, str | os.PathLike):
        raise TypeError("imwrite takes the picture first, and then the file's name")
    image, path, values = _pillow().Image, Path(filename), np.asarray(img)
    channels = values.shape[2] if values.ndim == 3 else 1
    if values.ndim not in (2, 3) or channels not in _MODES or not values.size:
        raise ValueError(
            "a picture needs a width, a height and 1 to 4 channels, but has the shape "
            f"{values.shape}"
        )
    kind = image.registered_extensions().get(path.suffix.lower())
    if kind not in image.SAVE:
        raise ValueError(f"{str(path)!r} needs the suffix of a format, such as .png, .jpg or .bmp")
    rows = np.rot90(_as_bytes(values))
    picture = image.frombytes(_MODES[channels], values.shape[:2], rows.tobytes())
    encoded = io.BytesIO()  # so that a failure to encode leaves an older file as it was
    if kind == "JPEG":
        picture.convert(picture.mode.removesuffix("A")).save(encoded, kind, quality=95)
    else:
        picture.save(encoded, kind)
    path.write_bytes(encoded.getbuffer())


def imread(filename: str | os.PathLike[str], channels: int = 0) -> NDArray[np.uint8]:
    """Loads a picture, turned upright, as bytes of the shape (width, height, channels).

    `channels` is 1 for grey, 2 for grey and alpha, 3 for RGB, 4 for RGBA, or 0 for the file's own.
    """
    if channels != 0 and channels not in _MODES:
        raise ValueError(f"channels needs to be from 0 to 4, but is {channels!r}")
    pillow = _pillow()
    with pillow.Image.open(filename) as file:
        picture = pillow.ImageOps.exif_transpose(file)
    if picture.mode == "F" or picture.mode.startswith("I;16"):  # Pillow would clip these to 255
        picture = pillow.Image.fromarray(_as_bytes(np.asarray(picture)))
    is_grey = pillow.Image.getmodebase(picture.mode) == "L"
    channels = channels or (1 if is_grey else 3) + picture.has_transparency_data
    rows = np.atleast_3d(np.asarray(picture.convert(_MODES[channels])))
    return np.rot90(rows, -1).copy()


def __getattr__(name: str) -> _unsupported.Missing:
    return _unsupported.attribute(__name__, name)
