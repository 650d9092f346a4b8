"""Image files, as a viewer shows them: upright, opaque and in 8-bit RGB."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from models.findings import Picture, Rgb, UnreadableError
from service.media import jpeg
from service.media.pictures import Frames, LazyPicture, check_size, decoding, eight_bit_rgb
from service.settings import Limits

FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_SIDEWAYS = (5, 6, 7, 8)

# `limits.pixels` takes the place of Pillow's own limit.
Image.MAX_IMAGE_PIXELS = None


def open_image(path: Path, limits: Limits | None = None) -> Picture:
    return image_frames(path, limits or Limits()).picture(1)


def image_frames(path: Path, limits: Limits) -> Frames:
    """One frame, or a TIFF's pages."""
    with decoding(), Image.open(path, formats=FORMATS) as image:
        count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
        width, height = _upright_size(image)
    check_size(width, height, count, limits)
    return Frames(count, width, height, lambda number: _picture(path, number, limits))


def _picture(path: Path, number: int, limits: Limits) -> Picture:
    with Image.open(path, formats=FORMATS) as image:
        image.seek(number - 1)
        width, height = _upright_size(image)
        check_size(width, height, 1, limits)
        if image.format not in ("JPEG", "MPO"):
            return LazyPicture(width, height, lambda: _decode(path, number))
        stream = jpeg.read_stream(path.read_bytes())
        if (stream.width, stream.height) != image.size:
            raise UnreadableError("The JPEG states two different sizes")
        picture = jpeg.JpegPicture(stream, stream.is_ycbcr(labelled_rgb=False))
        if image.mode != "CMYK" and _orientation(image) == 1:
            return picture

    def turned() -> Rgb:
        if image.mode != "CMYK":
            picture.rgb(8)  # Pillow wouldn't notice a hole in the stream.
        return _decode(path, number)

    return LazyPicture(width, height, turned)


def _decode(path: Path, number: int) -> Rgb:
    with path.open("rb") as file:
        Image.open(file, formats=FORMATS).verify()
        file.seek(0)
        image: Image.Image = Image.open(file, formats=FORMATS)
        image.seek(number - 1)
        image.load()
        if _orientation(image) != 1:
            image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I"):
            return eight_bit_rgb(np.asarray(image), 16)
        if image.has_transparency_data:
            black = Image.new("RGBA", image.size, "black")
            image = Image.alpha_composite(black, image.convert("RGBA"))
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _orientation(image: Image.Image) -> int:
    """Pillow turns a TIFF itself. Asking a PNG for EXIF that it may lack would decode it."""
    if image.format == "TIFF" or "exif" not in image.info:
        return 1
    return int(image.getexif().get(ExifTags.Base.Orientation, 1))


def _upright_size(image: Image.Image) -> tuple[int, int]:
    return (image.height, image.width) if _orientation(image) in _SIDEWAYS else image.size
