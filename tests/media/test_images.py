import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from colosight.demo import phantom
from models.findings import UnreadableError
from service.media.frames import kind_of, open_frames
from service.media.images import FORMATS, open_image
from tests.support.encodings import image_bytes

PICTURE = phantom.frame(1, [phantom.ADENOMA], size=(320, 180))
# How a camera stores an upright picture under each EXIF orientation.
AS_STORED = {
    2: np.fliplr,
    3: lambda image: np.rot90(image, 2),
    5: lambda image: image.transpose(1, 0, 2),
    6: np.rot90,
    8: lambda image: np.rot90(image, -1),
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "named like no image.txt"


def error(path, expected=PICTURE):
    picture = open_image(path)
    assert (picture.height, picture.width) == expected.shape[:2]
    return np.abs(picture.rgb().astype(int) - expected).mean()


@pytest.mark.parametrize("format", FORMATS)
def test_an_image_is_known_by_its_content(file, format):
    lossy = format in ("JPEG", "WEBP")
    file.write_bytes(image_bytes(PICTURE, format, **({"quality": 95} if lossy else {})))
    assert kind_of(file) == "image"
    assert error(file) <= 2 * lossy


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", AS_STORED)
def test_an_image_is_turned_upright(file, format, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    file.write_bytes(image_bytes(AS_STORED[orientation](PICTURE), format, exif=exif))
    assert error(file) < 3


@pytest.mark.parametrize(
    ("mode", "format", "options"),
    [("CMYK", "JPEG", {}), ("RGB", "JPEG", {"progressive": True}), ("P", "PNG", {})],
)
def test_other_colour_modes_become_rgb(file, mode, format, options):
    image = Image.fromarray(PICTURE)
    (image.quantize() if mode == "P" else image.convert(mode)).save(file, format, **options)
    assert error(file) < 3


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
def test_sixteen_bits_and_gray_are_scaled_not_clipped(file, suffix):
    deep = PICTURE.astype(np.uint16) * 257
    file.write_bytes(cv2.imencode(suffix, deep[..., ::-1])[1])
    assert error(file) == 0
    for gray in (deep[..., 1], PICTURE[..., 1]):
        file.write_bytes(cv2.imencode(suffix, gray)[1])
        assert error(file, PICTURE[..., [1, 1, 1]]) == 0


def test_a_gray_jpeg_becomes_rgb(file):
    file.write_bytes(image_bytes(PICTURE[..., 1], quality=95))
    assert error(file, PICTURE[..., [1, 1, 1]]) < 1


def test_what_is_transparent_is_black(file):
    alpha = np.full((180, 320), 255, np.uint8)
    alpha[:, 200:] = 0
    file.write_bytes(image_bytes(np.dstack([PICTURE, alpha]), "PNG"))
    assert error(file, PICTURE * (alpha[..., None] > 0)) == 0


def test_a_tiffs_pages_are_frames(file):
    file.write_bytes(
        image_bytes(PICTURE, "TIFF", save_all=True, append_images=[Image.fromarray(~PICTURE)])
    )
    frames = open_frames(file)
    assert frames.count == 2
    assert np.array_equal(frames.picture(2).rgb(), ~PICTURE)


@pytest.mark.parametrize("format", FORMATS)
def test_a_truncated_image_is_unreadable(file, format):
    content = image_bytes(PICTURE, format)
    file.write_bytes(content[: len(content) * 2 // 3])
    with pytest.raises(UnreadableError, match="damaged or cut short"):
        open_image(file).rgb()
