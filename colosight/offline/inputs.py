"""Find the files that a user means, and file them as captures of a temporary site."""

import os
import re
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pydicom.uid import SecondaryCaptureImageStorage, generate_uid

from models.findings import UnreadableError
from service.dicom.intake import Outcome, accept
from service.errors import UserError
from service.media.frames import kind_of, open_frames
from service.store import arrivals
from service.store.database import Store
from service.store.tables.studies import Capture, CaptureStatus, Origin

_MEANT = frozenset(".avi .bmp .dcm .dicom .jpeg .jpg .mov .mp4 .png .tif .tiff .webp".split())
"""In a folder, a file with such a name is reported as failed if it can't be read."""


@dataclass(frozen=True)
class Input:
    file: Path
    capture_id: int | None
    """None for DICOM that is no capture."""
    uid: str | None = None
    study_uid: str | None = None
    """None for the one study that all files without a header make up."""
    why_ignored: str | None = None


def find_files(paths: Sequence[Path]) -> list[Path]:
    """The files named, and the pictures within the folders named, each once."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} doesn't exist.")
        for file in _pictures_in(path) if path.is_dir() else [path]:
            found.setdefault(file.resolve(), file)
    if not found:
        raise UserError(f"No DICOM files, images or videos are in {', '.join(map(str, paths))}.")
    return list(found.values())


def file_inputs(store: Store, files: Sequence[Path]) -> list[Input]:
    loose = arrivals.Arrival(
        generate_uid(None), "", None, {}, datetime.now(), None, [], "", "", Origin.PUSHED
    )
    return [
        _as_dicom(store, file) or _as_loose(store, file, number, loose)
        for number, file in enumerate(files, 1)
    ]


def _pictures_in(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise UserError(f"{error.filename} can't be read: {error.strerror}.")

    for root, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted((f for f in folders if not f.startswith(".")), key=_naturally)
        for file in (Path(root, name) for name in sorted(names, key=_naturally)):
            wanted = not file.name.startswith(".") and file.name.upper() != "DICOMDIR"
            if wanted and file.is_file() and (file.suffix.lower() in _MEANT or _kind(file)):
                yield file


def _naturally(name: str) -> list[int | str]:
    """Puts 2.jpg before 10.jpg, since lesions are grouped by the order of their captures."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _kind(file: Path) -> str | None:
    try:
        return kind_of(file)
    except UnreadableError:
        return None


def _as_dicom(store: Store, file: Path) -> Input | None:
    """None if the header doesn't place it in a study. Its pixels may still be good."""
    if _kind(file) != "dicom":
        return None
    link = store.spool.incoming / uuid.uuid4().hex
    link.symlink_to(file.absolute())
    receipt = accept(store, link, "")
    if receipt.status is Outcome.CANNOT_UNDERSTAND:
        return None
    if receipt.status is Outcome.OUT_OF_RESOURCES:
        raise UserError(f"The temporary folder {store.settings.data_dir}: {receipt.comment}.")
    return Input(file, receipt.capture_id, receipt.uid, receipt.study_uid, receipt.comment)


def _as_loose(store: Store, file: Path, number: int, arrival: arrivals.Arrival) -> Input:
    capture = Capture(
        uid=generate_uid(None),
        sop_class=SecondaryCaptureImageStorage,
        series_uid=f"{arrival.study_uid}.1",
        number=number,
        path=str(file.absolute()),
        colonoscopy=True,
        status=CaptureStatus.PENDING,
    )
    try:
        frames = open_frames(file, store.settings.limits)
        capture.width, capture.height = frames.width, frames.height
        capture.frame_count, capture.clip = frames.count, frames.clip
    except UnreadableError as error:
        capture.status, capture.reason = CaptureStatus.FAILED, str(error)
    with store.write() as session:
        study = arrivals.open_study(session, arrival, store.settings)
        arrivals.add_capture(session, study, arrival, capture, [], store.settings)
    return Input(file, capture.id)
