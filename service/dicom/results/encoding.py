"""Datasets put together from elements that are already encoded.

pydicom walks a nested dataset again at each level as it writes, and highdicom copies an SR's tree
first. A report repeats most of its items, so here each is encoded once and then joined as bytes.
Everything is Explicit VR Little Endian in UTF-8.
"""

import struct
from collections.abc import Iterable, Mapping
from typing import Any

from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VR
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.tag import Tag

from service.dicom.origin import VERSION, lasting_uid

CHARACTER_SET = "ISO_IR 192"
_IMPLEMENTATION = lasting_uid("implementation")

Elements = dict[int, bytes]
"""A dataset, by tag. Join two with `|`, and change none in place: they are shared."""


def encoded(dataset: Dataset) -> Elements:
    return {int(element.tag): _bytes(element) for element in dataset}


def attributes(**values: Any) -> Elements:
    """Values go as given. A sender's over-long ID or odd UID must still match in its archive."""
    elements = (
        DataElement(keyword, dictionary_VR(keyword), value, validation_mode=config.IGNORE)
        for keyword, value in values.items()
    )
    return {int(element.tag): _bytes(element) for element in elements}


def sequence(keyword: str, items: Iterable[Elements]) -> Elements:
    """With explicit lengths, as in PS3.5 section 7.5."""
    tag = Tag(keyword)
    bodies = map(_joined, items)
    value = b"".join(struct.pack("<HHI", 0xFFFE, 0xE000, len(body)) + body for body in bodies)
    return {int(tag): struct.pack("<HH2sHI", tag.group, tag.element, b"SQ", 0, len(value)) + value}


def pixel_data(encapsulated: bytes) -> Elements:
    element = DataElement("PixelData", "OB", encapsulated, is_undefined_length=True)
    return {int(element.tag): _bytes(element)}


def part10(dataset: Elements, sop_class: str, uid: str, syntax: str) -> bytes:
    """The file, as in PS3.10 section 7.1."""
    meta = _joined(
        attributes(
            FileMetaInformationVersion=b"\0\1",
            MediaStorageSOPClassUID=sop_class,
            MediaStorageSOPInstanceUID=uid,
            TransferSyntaxUID=syntax,
            ImplementationClassUID=_IMPLEMENTATION,
            ImplementationVersionName=f"COLOSIGHT {VERSION}"[:16],
        )
    )
    length = _joined(attributes(FileMetaInformationGroupLength=len(meta)))
    return b"".join((bytes(128), b"DICM", length, meta, _joined(dataset)))


def _joined(elements: Mapping[int, bytes]) -> bytes:
    return b"".join(elements[tag] for tag in sorted(elements))


def _bytes(element: DataElement) -> bytes:
    buffer = DicomBytesIO()
    buffer.is_little_endian, buffer.is_implicit_VR = True, False
    write_data_element(buffer, element, ["utf_8"])
    return bytes(buffer.getvalue())
