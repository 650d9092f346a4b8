"""Opens any file that we analyse, going by its content and never by its name."""

import re
from pathlib import Path
from typing import Literal

from models.findings import UnreadableError
from service.media.container import Span, find_pixel_data
from service.media.images import image_frames
from service.media.pictures import Frames, check_size, decoding
from service.media.stills import Stills
from service.media.syntaxes import (
    ACCEPTED_SYNTAXES,
    VIDEO_SYNTAXES,
    frame_count,
    frame_rate,
    is_clip,
)
from service.media.video import video_frames
from service.settings import Limits

Kind = Literal["dicom", "image", "video"]

_SIGNATURES: dict[Kind, bytes] = {
    # Part 10, or a bare data set that starts in group 0002 or 0008.
    "dicom": rb".{128}DICM|[\x02\x08]\x00[\x00-\x18]\x00([A-Z]{2}|.\x00\x00\x00)",
    "image": rb"\xff\xd8\xff|\x89PNG|II[*+]\x00|MM\x00[*+]|BM.{4}\x00{4}|RIFF.{4}WEBP",
    # MP4 and QuickTime, AVI, Matroska, ASF, MPEG program and bare streams, transport streams.
    "video": rb".{4}(ftyp|moov|mdat|wide)|RIFF.{4}AVI |\x1aE\xdf\xa3|0&\xb2u|\x00{2,3}\x01[^\x00]"
    rb"|(G.{187}){3}|(.{4}G.{187}){3}",
}


def kind_of(path: Path) -> Kind | None:
    with decoding(), path.open("rb") as file:
        head = file.read(600)
    return next((kind for kind, sign in _SIGNATURES.items() if re.match(sign, head, re.S)), None)


def open_frames(path: Path, limits: Limits | None = None) -> Frames:
    """Reads headers only, and holds them to the limits. Raises UnreadableError."""
    limits = limits or Limits()
    with decoding("The file's header is damaged"):
        match kind_of(path):
            case "dicom":
                return _dicom_frames(path, limits)
            case "image":
                return image_frames(path, limits)
            case "video":
                return video_frames(path, [Span(0, path.stat().st_size)], limits)
    raise UnreadableError("The file isn't DICOM, an image or a video")


def _dicom_frames(path: Path, limits: Limits) -> Frames:
    pixels = find_pixel_data(path)
    header, syntax = pixels.header, pixels.header.file_meta.TransferSyntaxUID
    width, height = int(header.get("Columns") or 0), int(header.get("Rows") or 0)
    count, rate = frame_count(header), frame_rate(header) if is_clip(header) else None
    check_size(width, height, count, limits)
    if syntax in VIDEO_SYNTAXES:
        return video_frames(path, pixels.spans, limits, count, rate)
    if syntax not in ACCEPTED_SYNTAXES:
        raise UnreadableError(f"The transfer syntax {syntax.name} isn't supported")
    return Frames(count, width, height, Stills(pixels, width, height, count).picture, rate)
