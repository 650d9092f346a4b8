"""The demonstration's captures, as DICOM files that a PACS could hold."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from pydicom import Dataset, uid
from pydicom.encaps import encapsulate_buffer
from pydicom.errors import InvalidDicomError

from colosight.demo import phantom
from models.findings import UnreadableError
from service.dicom.header import HeaderError, read_header
from service.dicom.outgoing import Outgoing
from service.media.frames import kind_of, open_frames
from service.media.pictures import Frames


def phantom_files(folder: Path) -> list[Outgoing]:
    return [_saved(dataset, folder) for dataset in phantom.study(phantom.withdrawal())]


def user_files(
    files: Sequence[Path], folder: Path, complain: Callable[[Path, str], None]
) -> list[Outgoing]:
    """DICOM files go as they are. All other images and videos become one study."""
    today, numbers = datetime.now(), count(1)
    study = {
        "PatientName": "Demonstration^Your files",
        "PatientID": "DEMO",
        "PatientBirthDate": "",
        "PatientSex": "",
        "AccessionNumber": "",
        "StudyDescription": "Colonoscopy",
        "StudyDate": f"{today:%Y%m%d}",
        "StudyTime": f"{today:%H%M%S}",
        "StudyInstanceUID": uid.generate_uid(None),
        "SeriesInstanceUID": uid.generate_uid(None),
        "Manufacturer": "",
        "ManufacturerModelName": None,
    }
    outgoing = []
    for file in files:
        try:
            if as_it_is := _as_dicom(file):
                outgoing.append(as_it_is)
                continue
            for dataset in _wrapped(file, study):
                dataset.InstanceNumber = next(numbers)
                outgoing.append(_saved(dataset, folder))
        except UnreadableError as error:
            complain(file, str(error))
    return outgoing


def _as_dicom(file: Path) -> Outgoing | None:
    """None if it lacks what C-STORE needs. Its pixels may still be good."""
    try:
        return (
            Outgoing.read(file)
            if kind_of(file) == "dicom" and read_header(file).study_uid
            else None
        )
    except (HeaderError, InvalidDicomError, AttributeError):
        return None


def _wrapped(file: Path, study: dict[str, Any]) -> Iterator[Dataset]:
    frames = open_frames(file)
    if kind_of(file) == "video":
        with file.open("rb") as stream:
            video = _video_header(frames, study)
            video.add_new("PixelData", "OB", encapsulate_buffer([stream], has_bot=False))
            yield video
        return
    for number in range(1, frames.count + 1):
        # Uncompressed, so that the networks see the file's own pixels.
        pixels = frames.picture(number).rgb()
        yield phantom.capture(pixels, syntax=uid.ExplicitVRLittleEndian, **study)


def _video_header(frames: Frames, study: dict[str, Any]) -> Dataset:
    """Labelled H.264 whatever its codec: only our own service sees it, and that goes by content."""
    header = phantom.capture(
        frames.picture(1).rgb(),
        SOPClassUID=uid.VideoEndoscopicImageStorage,
        PhotometricInterpretation="YBR_PARTIAL_420",
        NumberOfFrames=frames.count or None,
        FrameTime=f"{1000 / (frames.rate or 25):.6g}",
        FrameIncrementPointer="FrameTime",
        PixelData=None,
        **study,
    )
    header.file_meta.TransferSyntaxUID = uid.MPEG4HP41
    return header


def _saved(dataset: Dataset, folder: Path) -> Outgoing:
    file = folder / f"{dataset.SOPInstanceUID}.dcm"
    dataset.save_as(file, enforce_file_format=True)
    return Outgoing.read(file)
