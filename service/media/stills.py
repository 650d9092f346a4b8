"""The frames of a DICOM object in any encoding but video, as 8-bit RGB."""

import struct
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import as_pixel_options

from models.findings import Picture, Rgb, UnreadableError
from service.media import jpeg
from service.media.container import PixelData, Span
from service.media.deep_jpeg import decode_deep_jpeg
from service.media.pictures import CUT_SHORT, DAMAGED, LazyPicture, NoSuchFrameError, eight_bit_rgb

Samples = NDArray[Any]

_JPEG_2000 = b"\xff\x4f\xff\x51"
_FRAME_STARTS = (jpeg.START + b"\xff", _JPEG_2000, b"\x00\x00\x00\x0cjP")
_YCBCR = {"YBR_FULL", "YBR_FULL_422"}
_KNOWN_COLOURS = {
    1: {"MONOCHROME1", "MONOCHROME2", "PALETTE COLOR"},
    # JPEG 2000 undoes its own transform, so YBR_RCT and YBR_ICT arrive as RGB.
    3: {"RGB", "YBR_RCT", "YBR_ICT", *_YCBCR},
}


class Stills:
    def __init__(self, pixels: PixelData, width: int, height: int, count: int) -> None:
        self._pixels, self._header = pixels, pixels.header
        self._width, self._height, self._count = width, height, count
        self._colour = str(self._header.get("PhotometricInterpretation") or "").strip().upper()
        self._channels = int(self._header.get("SamplesPerPixel") or 3)
        self._bytes = int(self._header.get("BitsAllocated") or 8) // 8
        self._frames = self._group_fragments() if pixels.encapsulated else []

    def picture(self, number: int) -> Picture:
        if number > self._count:
            raise NoSuchFrameError(self._count)
        if not self._pixels.encapsulated:
            return LazyPicture(self._width, self._height, lambda: self._rgb(self._native(number)))
        data = self._pixels.read(self._frames[number - 1])
        if data.startswith(jpeg.START):
            return self._jpeg(jpeg.read_stream(data))
        rle = self._header.file_meta.TransferSyntaxUID == uid.RLELossless
        decode = self._rle if rle else self._jpeg_2000
        return LazyPicture(self._width, self._height, lambda: decode(data))

    def _group_fragments(self) -> list[Sequence[Span]]:
        spans = self._pixels.spans
        if self._count == 1:
            return [spans]
        starts: Sequence[int] = range(len(spans))
        if len(spans) != self._count:
            heads = (self._pixels.read([Span(span.start, 6)]) for span in spans)
            starts = [index for index, head in enumerate(heads) if head.startswith(_FRAME_STARTS)]
        if len(starts) != self._count:
            raise UnreadableError(f"The file holds {len(starts)} of its {self._count} frames")
        return [spans[start:end] for start, end in pairwise([*starts, len(spans)])]

    def _native(self, number: int) -> Samples:
        self._check_layout()
        [value] = self._pixels.spans
        size = self._width * self._height * self._channels * self._bytes
        # A tool that decompresses a JPEG may leave its label on pixels that are whole again.
        halved = self._colour == "YBR_FULL_422" and value.length < size * self._count
        size = size * 2 // 3 if halved else size
        if value.length < size * self._count:
            raise UnreadableError(CUT_SHORT)
        skip = (number - 1) * size
        lead = skip % 2
        data = self._pixels.read([Span(value.start + skip - lead, (lead + size + 1) // 2 * 2)])
        if self._pixels.swapped:
            data = np.frombuffer(data, np.uint16).byteswap().tobytes()
        samples = np.frombuffer(data, f"<u{self._bytes}", size // self._bytes, lead)
        if halved:
            samples = samples.reshape(-1, 4)[:, [0, 2, 3, 1, 2, 3]]
        elif self._header.get("PlanarConfiguration") == 1:
            return self._interleaved(samples)
        return samples.reshape(self._height, self._width, self._channels)

    def _rle(self, data: bytes) -> Rgb:
        self._check_layout()
        count, *offsets = struct.unpack_from("<16L", data)
        if count != self._channels * self._bytes:
            raise UnreadableError(DAMAGED)
        # A segment is PackBits, which Pillow unpacks in C and never past the size that it is given.
        line = (self._width * self._height, 1)
        segments = [
            np.asarray(Image.frombytes("L", line, data[start:end], "packbits", "L"))
            for start, end in pairwise([*offsets[:count], len(data)])
        ]
        planes = np.stack(segments[:: self._bytes])
        if self._bytes > 1:
            planes = planes.astype(np.uint16) << 8 | np.stack(segments[1 :: self._bytes])
        return self._rgb(self._interleaved(planes), min(self._bits, 16))

    def _jpeg(self, stream: jpeg.Stream) -> Picture:
        self._check_stream(stream.width, stream.height, len(stream.components))
        if stream.bits != 8 or stream.process == jpeg.JPEG_LS:
            return LazyPicture(self._width, self._height, lambda: self._other_jpeg(stream))
        if self._channels == 3 and stream.process != jpeg.LOSSLESS:
            return jpeg.JpegPicture(stream, stream.is_ycbcr(self._colour == "RGB"))
        plain = jpeg.JpegPicture(stream, ycbcr=False)
        return LazyPicture(
            self._width, self._height, lambda: self._rgb(plain.rgb()[..., : self._channels], 8)
        )

    def _other_jpeg(self, stream: jpeg.Stream) -> Rgb:
        """JPEG-LS, and JPEG of more than 8 bits, through pydicom's plug-ins."""
        if jpeg.END not in stream.data[-16:]:
            raise UnreadableError(DAMAGED)
        options = as_pixel_options(self._header, number_of_frames=1)
        options.pop("extended_offsets", None)
        if stream.process == jpeg.JPEG_LS:
            samples, _ = get_decoder(uid.JPEGLSNearLossless).as_array(
                encapsulate([stream.data]), raw=True, decoding_plugin="pyjpegls", **options
            )
        elif stream.process == jpeg.LOSSLESS:
            samples = decode_deep_jpeg(stream.data, options)
        else:
            raise UnreadableError(f"Lossy JPEG of {stream.bits} bits isn't supported")
        return self._rgb(samples, min(self._bits, stream.bits))

    def _jpeg_2000(self, data: bytes) -> Rgb:
        """By OpenCV's OpenJPEG, which reads the High-Throughput kind too."""
        # From the codestream's start, past the JP2 boxes that some writers wrongly leave in.
        codestream = data[data.index(_JPEG_2000) :]
        right, bottom, left, top, *tile = struct.unpack_from(">6L", codestream, 8)
        channels, depth = struct.unpack_from(">HB", codestream, 40)
        self._check_stream(right - left, bottom - top, channels)
        # OpenJPEG sets kilobytes aside for each tile that the header implies.
        if (right // tile[0]) * (bottom // tile[1]) > 4096 or jpeg.END not in codestream[-16:]:
            raise UnreadableError(DAMAGED)
        samples = cv2.imdecode(np.frombuffer(codestream, np.uint8), cv2.IMREAD_UNCHANGED)
        if samples is None:
            raise UnreadableError(DAMAGED)
        if channels == 3:
            samples = cv2.cvtColor(samples, cv2.COLOR_BGR2RGB)
        return self._rgb(samples, min(self._bits, (depth & 0x7F) + 1))

    def _rgb(self, samples: Samples, bits: int | None = None) -> Rgb:
        self._check_layout()
        bits = bits or self._bits
        if self._colour == "PALETTE COLOR":
            table = apply_color_lut(np.arange(2**bits, dtype=samples.dtype), self._header)[:, :3]
            # Entries declared as 16 bits sometimes hold only 8.
            table = table >> 8 if table.max() > 255 else table
            return np.asarray(table.astype(np.uint8)[samples.reshape(self._height, self._width)])
        pixels = eight_bit_rgb(samples, bits)
        if self._channels == 1 and self._header.get("PixelRepresentation") == 1:
            pixels = pixels ^ np.uint8(0x80)
        if self._colour in _YCBCR:
            y, blue, red = cv2.split(pixels)
            return np.asarray(cv2.cvtColor(cv2.merge([y, red, blue]), cv2.COLOR_YCrCb2RGB))
        return ~pixels if self._colour == "MONOCHROME1" else pixels

    @property
    def _bits(self) -> int:
        return min(int(self._header.get("BitsStored") or 32), 8 * self._bytes)

    def _interleaved(self, planes: Samples) -> Samples:
        shaped = planes.reshape(self._channels, self._height, self._width)
        return cv2.merge(list(shaped)) if self._bytes == 1 else shaped.transpose(1, 2, 0)

    def _check_layout(self) -> None:
        if self._colour not in _KNOWN_COLOURS.get(self._channels, ()):
            raise UnreadableError(
                f"The colour space {self._colour[:16] or '(none given)'} with "
                f"{self._channels} samples a pixel isn't supported"
            )
        if self._bytes not in (1, 2):
            raise UnreadableError("Only 8 or 16 bits allocated to a sample are supported")

    def _check_stream(self, width: int, height: int, channels: int) -> None:
        """The header has passed the limits, so a stream that agrees with it has too."""
        if (width, height) != (self._width, self._height):
            raise UnreadableError(
                f"The header says {self._width:,} × {self._height:,} pixels, "
                f"but the image data has {width:,} × {height:,}"
            )
        if channels != self._channels or channels not in _KNOWN_COLOURS:
            raise UnreadableError(
                f"The header says {self._channels} samples a pixel, "
                f"but the image data has {channels}"
            )
