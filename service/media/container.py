"""Reads a DICOM file's header, and finds where its pixel data lies without reading it."""

import io
import os
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO, NamedTuple, cast

from pydicom import Dataset, FileMetaDataset, dcmread, uid
from pydicom.filereader import read_dataset, read_preamble

from models.findings import UnreadableError
from service.media.pictures import CUT_SHORT, DAMAGED, decoding

MOST_INFLATED_BYTES = 256 << 20
"""A deflated object is inflated in memory. This holds ten 4K frames."""
_MOST_HEADER_BYTES = 256 << 20
_MOST_HEADER_READS = 2_000_000
"""About a million elements, which leaves room for an enhanced MR of thousands of frames."""
_BLANK_ELEMENT = bytes(8)
_MOST_FRAGMENTS = 2_000_000
_ITEM, _SEQUENCE_END = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
_UNDEFINED_LENGTH = 0xFFFFFFFF
_BAD_HEADER = "The DICOM header is damaged or cut short"


class Span(NamedTuple):
    start: int
    length: int


@dataclass(frozen=True)
class PixelData:
    header: Dataset
    source: Path | bytes
    """The file, or its inflated contents."""
    spans: Sequence[Span]
    """The fragments, or else the whole value."""
    encapsulated: bool
    swapped: bool
    """It is held as big-endian words."""

    def open(self) -> BinaryIO:
        return io.BytesIO(self.source) if isinstance(self.source, bytes) else self.source.open("rb")

    def read(self, spans: Sequence[Span]) -> bytes:
        with self.open() as file:
            return b"".join(_read(file, span) for span in spans)


def read_header(path: Path) -> Dataset:
    """All but the pixels. Raises UnreadableError."""
    with decoding(_BAD_HEADER), path.open("rb") as file:
        return _header(file)[0]


def find_pixel_data(path: Path) -> PixelData:
    with decoding(_BAD_HEADER), path.open("rb") as file:
        header, body = _header(file)
        implicit, little = header.original_encoding
        start = body.read(8)
        if start[:4] != (b"\xe0\x7f\x10\x00" if little else b"\x7f\xe0\x00\x10"):
            raise UnreadableError("The file holds no pixel data, or is cut short before it")
        # Some files are implicit although their syntax says otherwise, so the bytes decide.
        explicit = start[4:] in (b"OB\0\0", b"OW\0\0", b"UN\0\0") and not implicit
        [length] = struct.unpack("<L" if little else ">L", body.read(4) if explicit else start[4:])
        position = body.tell()
        size = position + _bytes_left(body)
        encapsulated = length == _UNDEFINED_LENGTH
        spans = _fragments(body, position) if encapsulated else [Span(position, length)]
        if not spans or sum(spans[-1]) > size:
            raise UnreadableError(CUT_SHORT)
        source = path if body is file else _read(body, Span(0, size))
        return PixelData(header, source, spans, encapsulated, not little and start[4:6] == b"OW")


def _header(file: BinaryIO) -> tuple[Dataset, BinaryIO]:
    """The header, and the stream that it came from, which now stands at the pixel data."""
    read_preamble(file, force=True)
    meta = read_dataset(_rationed(file), False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        start = file.tell()
        _check_inflated_size(file)
        body = io.BytesIO(zlib.decompress(_read(file, Span(start, -1)), -zlib.MAX_WBITS))
        inflated = read_dataset(
            _rationed(body), False, True, stop_when=lambda tag, *_: tag == "PixelData"
        )
        inflated.file_meta = FileMetaDataset(meta)
        return inflated, body
    file.seek(0)
    header = dcmread(_rationed(file), stop_before_pixels=True, force=True)
    if not header.file_meta.get("TransferSyntaxUID"):
        implicit, little = header.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        header.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    return header, file


def _rationed(file: BinaryIO) -> BinaryIO:
    """A view of a file that gives out, since pydicom parses for as long as there are bytes."""
    reads = size = blanks = 0

    def read(count: int) -> bytes:
        nonlocal reads, size, blanks
        if count > _MOST_HEADER_BYTES:
            count = min(count, _bytes_left(file))
        reads, size = reads + 1, size + count
        if reads > _MOST_HEADER_READS or size > _MOST_HEADER_BYTES:
            raise UnreadableError("The DICOM header is too large")
        data = file.read(count)
        # A stretch that was never written reads as one empty element after another.
        blanks = blanks + 1 if data == _BLANK_ELEMENT else blanks * (not data)
        if blanks > 16:
            raise UnreadableError(_BAD_HEADER)
        return data

    return cast(BinaryIO, SimpleNamespace(read=read, seek=file.seek, tell=file.tell))


def _bytes_left(file: BinaryIO) -> int:
    position, end = file.tell(), file.seek(0, os.SEEK_END)
    return end - file.seek(position)


def _check_inflated_size(file: BinaryIO) -> None:
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    while not inflater.eof and (chunk := file.read(1 << 14)):
        size += len(inflater.decompress(chunk))
        if size > MOST_INFLATED_BYTES:
            raise UnreadableError(
                f"The deflated object inflates to over {MOST_INFLATED_BYTES >> 20} MiB. "
                "Send it in another transfer syntax"
            )


def _fragments(file: BinaryIO, position: int) -> list[Span]:
    """The items after the offset table, which is too often wrong to be trusted."""
    items: list[Span] = []
    while (item := _read(file, Span(position, 8)))[:4] not in (_SEQUENCE_END, b""):
        if len(item) < 8:
            raise UnreadableError(CUT_SHORT)
        if item[:4] != _ITEM or len(items) > _MOST_FRAGMENTS:
            raise UnreadableError(DAMAGED)
        items.append(Span(position + 8, int.from_bytes(item[4:], "little")))
        position = sum(items[-1])
    return [item for item in items[1:] if item.length]


def _read(file: BinaryIO, span: Span) -> bytes:
    file.seek(span.start)
    return file.read(span.length)
