"""MPEG-2, H.264 and HEVC, streamed from disk through OpenCV's FFmpeg.

Frames are counted as they are decoded. Seeking goes by timestamps, which bare streams lack and
joined recordings repeat, so it would now and then give another frame than the one asked for.
"""

import io
import os
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import cv2
import numpy as np

from models.findings import Picture, UnreadableError
from service.media.container import Span
from service.media.pictures import ArrayPicture, Frames, NoSuchFrameError, check_size
from service.media.syntaxes import FASTEST_RATE
from service.settings import Limits

# FFmpeg tells formats by their content, and some are playlists that name other files or URLs.
os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = (
    "format_whitelist;mov,mpegts,mpeg,mpegvideo,h264,hevc,avi,matroska,asf|protocol_whitelist;none"
)
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")

_USUAL_RATE = 25.0
_DECODER_THREADS = 4
"""Each holds frames of its own, so more would cost memory on a large machine."""
_UNPLAYABLE = "The video is damaged, cut short or in a format that isn't supported"


def video_frames(
    path: Path, spans: Sequence[Span], limits: Limits, count: int = 0, rate: float | None = None
) -> Frames:
    """`count` and `rate` are a DICOM header's, which outrank the stream's own."""
    decoder = _Decoder(path, spans, limits)
    # Only a container with an index knows its length. For the others OpenCV guesses.
    with _Joined(path, spans) as stream:
        indexed = stream.read(8)[4:] == b"ftyp"
    count = count or (max(0, int(decoder.get(cv2.CAP_PROP_FRAME_COUNT))) if indexed else 0)
    stated = decoder.get(cv2.CAP_PROP_FPS)
    rate = rate or (stated if 0 < stated <= FASTEST_RATE else _USUAL_RATE)
    check_size(decoder.width, decoder.height, count, limits)
    return Frames(count, decoder.width, decoder.height, decoder.picture, rate)


class _Decoder:
    def __init__(self, path: Path, spans: Sequence[Span], limits: Limits) -> None:
        self._path, self._spans, self._limits = path, spans, limits
        self._rewind()
        self.width = int(self.get(cv2.CAP_PROP_FRAME_WIDTH))
        self.height = int(self.get(cv2.CAP_PROP_FRAME_HEIGHT))
        if min(self.width, self.height) < 1:
            raise UnreadableError(_UNPLAYABLE)

    def get(self, name: int) -> float:
        return float(self._capture.get(name))

    def picture(self, number: int) -> Picture:
        if number < self._position:
            self._rewind()
        while self._position < number:
            check_size(self.width, self.height, self._position, self._limits)
            if not self._capture.grab():
                raise NoSuchFrameError(self._position)
            self._position += 1
        decoded, frame = self._capture.retrieve()
        if not decoded:
            raise UnreadableError(_UNPLAYABLE)
        return ArrayPicture(np.asarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB, frame), np.uint8))

    def _rewind(self) -> None:
        threads = min(_DECODER_THREADS, cv2.getNumberOfCPUs())
        self._stream = _Joined(self._path, self._spans)
        self._capture = cv2.VideoCapture(  # type: ignore[call-overload]
            self._stream, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, threads]
        )
        self._position = 0
        if not self._capture.isOpened():
            raise UnreadableError(_UNPLAYABLE)


class _Joined(io.BufferedIOBase):
    """Spans of a file, read as one stream."""

    def __init__(self, path: Path, spans: Sequence[Span]) -> None:
        self._spans, self._position = spans, 0
        self._starts = [0, *accumulate(span.length for span in spans)]
        self._path = path

    def read(self, size: int | None = -1) -> bytes:
        index = bisect_right(self._starts, self._position) - 1
        if not 0 <= index < len(self._spans):
            return b""
        span, into = self._spans[index], self._position - self._starts[index]
        wanted = span.length - into if size is None or size < 0 else min(size, span.length - into)
        data = self._read(span.start + into, wanted)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._starts[-1])[whence]
        return self._position

    def _read(self, start: int, size: int) -> bytes:
        # No handle is kept, so that an erased clip leaves the disk even if its reader lives on.
        try:
            with self._path.open("rb", buffering=0) as file:
                return os.pread(file.fileno(), size, start)
        except OSError:
            # An exception can't cross FFmpeg. The clip ends early, which its reader notices.
            return b""
