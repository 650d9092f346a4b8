"""Real images in several vendors' layouts. Needs only OpenCV, so it runs on a bare GPU host."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from benchmarks.measure import SHARED
from models.crops import cut
from models.data.pixels import read_frame
from models.data.reading import read_samples
from models.data.samples import Sample
from models.findings import Box, Rgb

_REDUCED = {
    1: cv2.IMREAD_COLOR,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    8: cv2.IMREAD_REDUCED_COLOR_8,
}


@dataclass(frozen=True)
class Jpeg:
    width: int
    height: int
    jpeg: bytes

    @classmethod
    def of(cls, frame: Rgb, quality: int = 92) -> "Jpeg":
        bgr = cv2.cvtColor(frame, cv2.COLOR_RGB2BGR)
        encoded = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        return cls(frame.shape[1], frame.shape[0], encoded.tobytes())

    @classmethod
    def read(cls, sample: Sample) -> "Jpeg":
        return cls(*read_frame(sample)[0].shape[1::-1], sample.image.read_bytes())

    def rgb(self, reduction: int = 1) -> Rgb:
        bgr = cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), _REDUCED[reduction])
        return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)


def whole_frames(*splits: str) -> list[Sample]:
    return [s for s in read_samples([SHARED / "data"]) if s.split in splits and s.whole_frame]


def on_screen(
    sample: Sample,
    screen: tuple[int, int] = (1920, 1080),
    height: float = 1,
    background: tuple[int, int, int] = (0, 0, 0),
    thumbnails: bool = False,
) -> Rgb:
    """Its field of view at this share of the screen's height, to the right of a panel of text."""
    frame, field = read_frame(sample)
    width, tall = screen
    scale = min(height * tall / field.height, 0.74 * width / field.width)
    wide, high = math.floor(field.width * scale), math.floor(field.height * scale)
    place = Box(width - wide - width // 40, (tall - high) // 2, wide, high)
    canvas = np.empty((tall, width, 3), np.uint8)
    canvas[:] = background
    method = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
    cut(canvas, place)[:] = cv2.resize(cut(frame, field), (wide, high), interpolation=method)
    for row, text in enumerate(("ID 0000000", "Name", "14/03/2025", "09:30:00", "Eh: A5  Cm: 1")):
        origin = (width // 80, round(tall * (0.08 + 0.05 * row)))
        cv2.putText(canvas, text, origin, 0, tall / 1100, (235, 235, 235), max(1, tall // 500))
    for row in range(2 * thumbnails):
        box = Box(width // 60, round(tall * (0.45 + 0.26 * row)), width // 6, tall * 2 // 9)
        cut(canvas, box)[:] = cv2.resize(frame[::-1], box[2:])
    return canvas


def _tinted(sample: Sample, gains: tuple[float, float, float]) -> Rgb:
    return (read_frame(sample)[0] * np.float32(gains)).clip(0, 255).astype(np.uint8)


LAYOUTS: dict[str, Callable[[Sample], Jpeg]] = {
    "1080p, black, text panel": lambda s: Jpeg.of(on_screen(s)),
    "SD, gray, small picture": lambda s: Jpeg.of(on_screen(s, (720, 576), 0.8, (45, 45, 45))),
    "720p, blue, thumbnails": lambda s: Jpeg.of(on_screen(s, (1280, 720), 0.9, (15, 30, 90), True)),
    "4K, black": lambda s: Jpeg.of(on_screen(s, (3840, 2160))),
    "recompressed at quality 75": lambda s: Jpeg.of(read_frame(s)[0], 75),
    "recompressed at quality 50": lambda s: Jpeg.of(read_frame(s)[0], 50),
    "warm cast": lambda s: Jpeg.of(_tinted(s, (1.08, 1, 0.88))),
    "cool cast": lambda s: Jpeg.of(_tinted(s, (0.92, 1, 1.1))),
}
