"""JPEG streams: their own size, their true colour space, and decoding that notices damage.

OpenCV fills whatever follows a hole in the stream with gray and reports success. simplejpeg wraps
the same libjpeg-turbo at the same speed, and raises.
"""

import math
import re
import struct
from dataclasses import dataclass
from functools import cached_property, partial

import simplejpeg

from models.findings import Rgb, UnreadableError
from service.media.pictures import DAMAGED, decoding, reduced

START, END = b"\xff\xd8", b"\xff\xd9"
BASELINE, EXTENDED, LOSSLESS, JPEG_LS = 0xC0, 0xC1, 0xC3, 0xF7
_FRAME_MARKERS = {*range(0xC0, 0xD0), JPEG_LS} - {0xC4, 0xC8, 0xCC}
_SCAN, _JFIF, _ADOBE = 0xDA, 0xE0, 0xEE
_MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])")
_MOST_SEGMENTS = 10_000
_SPARE_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0xd9")


@dataclass(frozen=True)
class Stream:
    """A JPEG or JPEG-LS stream, read as far as its first scan."""

    data: bytes
    process: int
    bits: int
    width: int
    height: int
    components: tuple[tuple[int, int, int], ...]
    """Each one's identifier, sampling factors and quantisation table."""
    marked_ycbcr: bool | None
    """What a JFIF or Adobe segment says."""
    tables: bytes
    """The segments that decoding needs, without metadata or padding."""
    scan_at: int

    def is_ycbcr(self, labelled_rgb: bool) -> bool:
        """The stream's evidence outranks DICOM's label, which is often wrong either way."""
        identifiers, sampling, quantisation = zip(*self.components, strict=True)
        if len(set(sampling)) > 1:
            return True
        if bytes(identifiers).upper() == b"RGB":
            return False
        if self.marked_ycbcr is not None:
            return self.marked_ycbcr
        # Only chroma is given a coarser table than the first component's.
        return not labelled_rgb or len(set(quantisation)) > 1

    def restated(self, ycbcr: bool) -> bytes:
        """The same picture, with its colour space stated and harmless faults put right.

        Any warning that the decoder then gives is about the pixels.
        """
        start = self.scan_at
        body = start + 2 + int.from_bytes(self.data[start + 2 : start + 4])
        scan = self.data[start:body]
        if self.process in (BASELINE, EXTENDED):
            # Some encoders leave the spectral range, which only progressive JPEG uses, at zero.
            scan = scan[:-3] + b"\x00\x3f\x00"
        adobe = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00" + bytes([ycbcr])
        ending = b"" if END in self.data[-3:] else END
        return b"".join((START, adobe, self.tables, scan, memoryview(self.data)[body:], ending))


def read_stream(data: bytes) -> Stream:
    frame, process, marked, position = b"", 0, None, 2
    tables: list[bytes] = []
    for _ in range(_MOST_SEGMENTS):
        if not (found := _MARKER.search(data, position)):
            break
        marker, start = found[1][0], found.start()
        position = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        content = data[start + 4 : position]
        if marker == _SCAN:
            if len(frame) < 9 or len(frame) != 6 + 3 * frame[5]:
                break
            bits, height, width = struct.unpack_from(">BHH", frame)
            components = tuple(struct.iter_unpack("BBB", frame[6:]))
            kept = b"".join(tables)
            return Stream(data, process, bits, width, height, components, marked, kept, start)
        if marker in _FRAME_MARKERS:
            if frame:
                break
            frame, process = content, marker
        elif marker == _JFIF and content.startswith(b"JFIF") and marked is None:
            marked = True
        elif marker == _ADOBE and content.startswith(b"Adobe") and len(content) >= 12:
            marked = content[11] != 0
        if marker < _JFIF:
            tables.append(data[start:position])
    raise UnreadableError(DAMAGED)


class JpegPicture:
    """An 8-bit JPEG, decoded straight to the scale asked."""

    def __init__(self, stream: Stream, ycbcr: bool) -> None:
        self.width, self.height = stream.width, stream.height
        self._stream, self._ycbcr = stream, ycbcr

    def rgb(self, reduction: int = 1) -> Rgb:
        # Lossless JPEG has no scaled decoding, and a tiny picture's scales can't be told apart.
        if reduction > 1 and (self._stream.process == LOSSLESS or self.width < 16):
            return reduced(self.rgb(), reduction)
        width, height = math.ceil(self.width / reduction), math.ceil(self.height / reduction)
        decode = partial(simplejpeg.decode_jpeg, self._data, min_width=width, min_height=height)
        with decoding():
            try:
                pixels: Rgb = decode()
            except ValueError as warning:
                if not self._is_padding(str(warning)):
                    raise
                pixels = decode(strict=False)
        return pixels

    @cached_property
    def _data(self) -> bytes:
        return self._stream.restated(self._ycbcr)

    def _is_padding(self, warning: str) -> bool:
        """Frame grabbers pad the last scan. Real data left over means that the decoder slipped."""
        if not (spare := _SPARE_BYTES.search(warning)):
            return False
        end = self._data.rindex(END)
        return len(set(self._data[end - int(spare[1]) : end])) == 1


def encode_jpeg(pixels: Rgb, quality: int = 95, subsampling: str = "444") -> bytes:
    """Baseline. By default visually lossless, with chroma at full resolution."""
    return bytes(simplejpeg.encode_jpeg(pixels, quality, "RGB", subsampling, fastdct=False))
