"""Pictures that are decoded whole, and what every kind of file has in common."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from models.findings import Picture, Rgb, UnreadableError
from service.settings import Limits

# A failure reaches the report as a reason. OpenCV's own notes would only clutter the terminal.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)

DAMAGED = "The image data is damaged or cut short"
CUT_SHORT = "The file is cut short"


class NoSuchFrameError(UnreadableError):
    """The frame lies past the end, which for video is known only on getting there."""

    def __init__(self, count: int) -> None:
        super().__init__(f"The file ends after frame {count}")
        self.count = count


@dataclass(frozen=True)
class Frames:
    """The frames of one file. Nothing is decoded until a picture's pixels are asked for."""

    count: int
    """For video, as its header claims. 0 where a bare stream doesn't say."""
    width: int
    height: int
    load: Callable[[int], Picture]
    rate: float | None = None
    """Frames a second, if this is a clip."""

    @property
    def clip(self) -> bool:
        return self.rate is not None

    def picture(self, number: int) -> Picture:
        """Frames count from 1. In video, going backwards decodes again from the start."""
        if number < 1 or (number > self.count and not self.clip):
            raise NoSuchFrameError(self.count)
        with decoding():
            return self.load(number)


@dataclass
class LazyPicture:
    """A frame whose encoding has no cheaper way to a smaller scale. It is decoded once."""

    width: int
    height: int
    decode: Callable[[], Rgb]
    _pixels: Rgb | None = None

    def rgb(self, reduction: int = 1) -> Rgb:
        # No cached_property: in Python 3.11 its one lock would let only one thread decode.
        if self._pixels is None:
            self._pixels = self._decoded()
        return reduced(self._pixels, reduction)

    def _decoded(self) -> Rgb:
        with decoding():
            pixels = np.ascontiguousarray(self.decode())
        if pixels.shape != (self.height, self.width, 3):
            raise UnreadableError(DAMAGED)
        return pixels


class ArrayPicture(LazyPicture):
    """Pixels that are in memory already."""

    def __init__(self, pixels: Rgb) -> None:
        super().__init__(pixels.shape[1], pixels.shape[0], lambda: pixels)


def reduced(pixels: Rgb, reduction: int) -> Rgb:
    """Means of square blocks, as a JPEG decoder scales, so that every encoding looks alike."""
    image: NDArray[Any] = pixels
    # OpenCV's halving is vectorised, and several times as fast as any other exact ratio.
    for _ in range(reduction.bit_length() - 1):
        height, width = image.shape[:2]
        if height % 2 or width % 2:
            image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return image


def eight_bit_rgb(samples: NDArray[Any], bits: int) -> Rgb:
    """Gray or colour samples of any depth, cut to their high byte."""
    if bits > 8:
        samples = samples >> (bits - 8)
    elif bits < 8:
        samples = (samples & (2**bits - 1)) * (255 // (2**bits - 1))
    image = samples.astype(np.uint8, copy=False)
    if image.ndim == 2 or image.shape[2] == 1:
        return np.asarray(cv2.cvtColor(image, cv2.COLOR_GRAY2RGB), np.uint8)
    return image


def check_size(width: int, height: int, count: int, limits: Limits) -> None:
    if width < 1 or height < 1:
        raise UnreadableError("The image has no width or height")
    if width * height > limits.pixels:
        raise UnreadableError(
            f"The image claims {width:,} × {height:,} pixels, "
            f"more than the limit of {limits.pixels:,} (limits.pixels)"
        )
    if count > limits.frames:
        raise UnreadableError(
            f"The file claims {count:,} frames, "
            f"more than the limit of {limits.frames:,} (limits.frames)"
        )


@contextmanager
def decoding(reason: str = DAMAGED) -> Iterator[None]:
    """Give bad bytes one plain reason, whichever of their many exceptions the codecs raise."""
    try:
        yield
    except (UnreadableError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise UnreadableError("The file is missing") from error
    except PermissionError as error:
        raise UnreadableError("The file's permissions don't let it be read") from error
    except Exception as error:
        raise UnreadableError(reason) from error
