"""A synthetic colonoscopy, as a tower would send it. Each frame says that it is no patient."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from io import BytesIO
from typing import Any

import cv2
import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.uid import UID, JPEGBaseline8Bit, VLEndoscopicImageStorage, generate_uid

from colosight.demo import mucosa
from colosight.demo.mucosa import Polyp
from models.findings import Box, Rgb

__all__ = [
    "ADENOMA",
    "HYPERPLASTIC",
    "Polyp",
    "capture",
    "encode",
    "field",
    "frame",
    "monitor",
    "polyp_box",
    "study",
    "withdrawal",
]

Size = tuple[int, int]
"""Width and height."""

HD: Size = (1280, 720)
ADENOMA = Polyp()
HYPERPLASTIC = Polyp(x=0.68, y=0.7, radius=0.08, neoplastic=False)


def field(size: Size = HD) -> Box:
    """Where the endoscope's picture lies on the monitor, to the right of the text panel."""
    width, height = size
    wide = min(round(height * 1.25), round(width * 0.78))
    high = min(height, round(wide / 1.25))
    return Box(width - wide - width // 50, (height - high) // 2, wide, high)


def polyp_box(polyp: Polyp, size: Size = HD) -> Box:
    view = field(size)
    reach = round(polyp.radius * view.height)
    x, y = view.x + round(polyp.x * view.width), view.y + round(polyp.y * view.height)
    return Box(x - reach, y - reach, 2 * reach, 2 * reach)


def monitor(picture: Rgb, size: Size = HD, panel: Sequence[str] = ()) -> Rgb:
    """Any picture as a tower shows it: in an octagon on black, beside a panel of text."""
    x, y, wide, high = field(size)
    view = cv2.resize(picture, (wide, high), interpolation=cv2.INTER_CUBIC)
    cut = high // 7
    for across, down in ((0, 0), (wide, 0), (0, high), (wide, high)):
        corner = [(across, down), (abs(across - cut), down), (across, abs(down - cut))]
        cv2.fillConvexPoly(view, np.array(corner), (0, 0, 0), cv2.LINE_AA)
    screen = np.zeros((size[1], size[0], 3), np.uint8)
    screen[y : y + high, x : x + wide] = view
    scale = x / 480
    for row, text in enumerate(panel):
        origin = (x // 12, round((row + 2) * 44 * scale))
        cv2.putText(
            screen, text, origin, cv2.FONT_HERSHEY_SIMPLEX, scale, (220,) * 3, 1, cv2.LINE_AA
        )
    return screen


def frame(
    seed: int = 0, polyps: Iterable[Polyp] = (), *, enhanced: bool = False, size: Size = HD
) -> Rgb:
    """One frame. The same arguments always give the same pixels, and each seed another colon."""
    panel = (
        "SYNTHETIC PHANTOM",
        "Not a patient",
        "",
        f"Scene {seed}",
        "NBI" if enhanced else "WLI",
    )
    return monitor(_scene(seed, tuple(polyps), enhanced), size, panel)


_scene = lru_cache(maxsize=32)(mucosa.draw)


def withdrawal() -> list[Rgb]:
    """The demonstration's frames: normal colon, with an adenoma and a hyperplastic polyp."""
    polyps = {2: [ADENOMA], 6: [HYPERPLASTIC]}
    # The shipped detector marks something in about one plain scene in 25, and scene 9 is one.
    return [frame(seed, polyps.get(seed, ()), size=(1920, 1080)) for seed in (*range(9), 10)]


def capture(
    picture: Rgb | None = None, *, syntax: UID = JPEGBaseline8Bit, **attributes: Any
) -> Dataset:
    """A VL Endoscopic Image, JPEG or uncompressed, in a study of its own unless one is named.

    A keyword sets the attribute of that name, and None removes it.
    """
    picture = frame() if picture is None else picture
    compressed = syntax == JPEGBaseline8Bit
    region = Dataset()
    region.CodeValue, region.CodingSchemeDesignator, region.CodeMeaning = "71854001", "SCT", "Colon"
    defaults: dict[str, Any] = {
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": VLEndoscopicImageStorage,
        "SOPInstanceUID": generate_uid(None),
        "PatientName": "Phantom^Synthetic",
        "PatientID": "PHANTOM-1",
        "PatientBirthDate": "19600101",
        "PatientSex": "O",
        "StudyInstanceUID": generate_uid(None),
        "StudyDate": "20250314",
        "StudyTime": "093000",
        "StudyID": "1",
        "StudyDescription": "Colonoscopy (synthetic phantom)",
        "AccessionNumber": "SYNTHETIC-1",
        "ReferringPhysicianName": "",
        "Modality": "ES",
        "SeriesInstanceUID": generate_uid(None),
        "SeriesNumber": 1,
        "BodyPartExamined": "COLON",
        "AnatomicRegionSequence": [region],
        "Manufacturer": "Colosight",
        "ManufacturerModelName": "Phantom",
        "InstanceNumber": 1,
        "PatientOrientation": "",
        "ImageType": ["ORIGINAL", "PRIMARY"],
        "AcquisitionContextSequence": [],
        "LossyImageCompression": "01" if compressed else "00",
        "Rows": picture.shape[0],
        "Columns": picture.shape[1],
        "SamplesPerPixel": 3,
        "PhotometricInterpretation": "YBR_FULL_422" if compressed else "RGB",
        "PlanarConfiguration": 0,
        "BitsAllocated": 8,
        "BitsStored": 8,
        "HighBit": 7,
        "PixelRepresentation": 0,
    }
    dataset = Dataset()
    dataset.add_new("PixelData", "OB", _jpeg(picture) if compressed else picture.tobytes())
    dataset["PixelData"].is_undefined_length = compressed
    for keyword, value in (defaults | attributes).items():
        if value is None:
            dataset.pop(keyword, None)
        else:
            setattr(dataset, keyword, value)
    dataset.preamble = bytes(128)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.file_meta.MediaStorageSOPClassUID = dataset.get("SOPClassUID")
    dataset.file_meta.MediaStorageSOPInstanceUID = dataset.get("SOPInstanceUID")
    return dataset


def study(pictures: Iterable[Rgb] | None = None, **attributes: Any) -> list[Dataset]:
    """One capture of each picture, a minute apart, in a new study. Keywords are as in `capture`.

    By default there are four: normal, an adenoma, normal, a hyperplastic polyp.
    """
    if pictures is None:
        pictures = [frame(0), frame(1, [ADENOMA]), frame(2), frame(3, [HYPERPLASTIC])]
    shared = {"StudyInstanceUID": generate_uid(None), "SeriesInstanceUID": generate_uid(None)}
    captures = []
    for number, picture in enumerate(pictures, 1):
        taken = datetime(2025, 3, 14, 9, 30) + timedelta(minutes=number)
        own: dict[str, Any] = {
            "InstanceNumber": number,
            "ContentDate": f"{taken:%Y%m%d}",
            "ContentTime": f"{taken:%H%M%S}",
        }
        captures.append(capture(picture, **(shared | own | attributes)))
    return captures


def encode(dataset: Dataset) -> bytes:
    """A capture as a Part 10 file."""
    file = BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def _jpeg(picture: Rgb) -> bytes:
    stream = BytesIO()
    Image.fromarray(picture).save(stream, "JPEG", quality=92, subsampling="4:2:2")
    return encapsulate([stream.getvalue()])
