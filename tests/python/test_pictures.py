"""ti.tools.imwrite and imread."""

import sys

import numpy as np
import pytest
from PIL import ExifTags, Image

import emberjit as ti
from emberjit.tools import imread, imwrite
from support import raises_mentioning


@pytest.fixture
def png(tmp_path):
    return tmp_path / "picture.png"


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)


@pytest.mark.parametrize("storage", [ti.Vector.field, ti.Vector.ndarray])
def test_x_runs_right_and_y_runs_up(native, png, storage):
    pixels = storage(3, ti.f32, (4, 2))
    pixels[0, 0], pixels[3, 1] = (1, 0, 0), (0, 0.5, 1)
    imwrite(pixels, str(png))
    with Image.open(png) as picture:
        assert picture.size == (4, 2)
        assert picture.getpixel((0, 1)) == (255, 0, 0)
        assert picture.getpixel((3, 0)) == (0, 128, 255)


@pytest.mark.parametrize("shape", [(5, 3), (5, 3, 1), (5, 3, 2), (5, 3, 3), (1, 3, 4)])
def test_bytes_come_back_as_they_were(png, shape):
    imwrite(noise(*shape), png)
    read = imread(png)
    np.testing.assert_array_equal(read, np.atleast_3d(noise(*shape)), strict=True)
    assert read.flags.writeable and read.flags.c_contiguous


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_floats_are_clipped_and_rounded(png, dtype):
    imwrite(np.array([[-1, 0.001, 0.003, 0.5, 1, 7, np.inf, -np.inf, np.nan]], dtype), png)
    assert imread(png).ravel().tolist() == [0, 0, 1, 128, 255, 255, 255, 0, 0]


@pytest.mark.parametrize("dtype", [np.uint16, np.uint32, np.uint64])
def test_wide_integers_span_their_range(png, dtype):
    most = np.iinfo(dtype).max
    imwrite(np.array([[0, most // 2, most]], dtype), png)
    assert imread(png).ravel().tolist() == [0, 127, 255]


def test_channels_are_added_and_dropped_on_request(png):
    imwrite(np.full((2, 2, 3), 90, np.uint8), png)
    pixels = [imread(png, channels)[0, 0].tolist() for channels in (1, 2, 3, 4)]
    assert pixels == [[90], [90, 255], [90, 90, 90], [90, 90, 90, 255]]
    with raises_mentioning(ValueError, "channels", "5"):
        imread(png, 5)


def test_jpeg_drops_alpha(tmp_path):
    imwrite(np.full((8, 8, 4), 90, np.uint8), tmp_path / "photo.JPG")
    assert imread(tmp_path / "photo.JPG").tolist() == [[[90] * 3] * 8] * 8


def test_palettes_and_16_bits_give_their_colours(png):
    picture = Image.new("P", (1, 1))
    picture.putpalette([10, 20, 30])
    picture.save(png)
    assert imread(png).tolist() == [[[10, 20, 30]]]
    picture.save(png, transparency=0)
    assert imread(png).tolist() == [[[10, 20, 30, 0]]]
    Image.fromarray(np.array([[0x1234]], np.uint16)).save(png)
    assert imread(png).tolist() == [[[0x12]]]


def test_a_photo_is_turned_upright(png):
    imwrite(noise(5, 3, 3), png)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    with Image.open(png) as picture:
        picture.transpose(Image.Transpose.ROTATE_90).save(png, exif=exif)
    np.testing.assert_array_equal(imread(png), noise(5, 3, 3))


@pytest.mark.parametrize(
    ("values", "name", "kind", "fact"),
    [
        (noise(4), "old.png", ValueError, "(4,)"),
        (noise(4, 4, 5), "old.png", ValueError, "(4, 4, 5)"),
        (noise(0, 4), "old.png", ValueError, "(0, 4)"),
        (np.ones((4, 4), np.int32), "old.png", ValueError, "int32"),
        (noise(4, 4), "old.txt", ValueError, "old.txt"),
        (noise(4, 4, 2), "old.bmp", OSError, "BMP"),
    ],
)
def test_a_refused_picture_leaves_the_old_file(tmp_path, values, name, kind, fact):
    (tmp_path / name).write_text("old")
    with raises_mentioning(kind, fact):
        imwrite(values, tmp_path / name)
    assert (tmp_path / name).read_text() == "old"


def test_without_pillow_the_error_says_how_to_get_it(png, monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    with raises_mentioning(ImportError, "pip install pillow"):
        imwrite(noise(2, 2), png)
