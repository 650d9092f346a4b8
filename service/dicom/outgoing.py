"""A file on its way to a destination, and what became of it there."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from pydicom import Dataset, dcmread
from pydicom.filereader import read_file_meta_info
from pydicom.uid import UID, ExplicitVRLittleEndian

from service.media.frames import open_frames
from service.settings import Peer

_DUPLICATE = 0x0111
_CLASS_NOT_SUPPORTED = 0x0122
_WARNINGS = (0x0001, 0x0107, 0x0116)


@dataclass(frozen=True)
class Outgoing:
    path: Path
    uid: UID
    sop_class: UID
    syntax: UID

    @classmethod
    def read(cls, path: Path) -> "Outgoing":
        meta = read_file_meta_info(path)
        uid, sop_class = meta.MediaStorageSOPInstanceUID, meta.MediaStorageSOPClassUID
        return cls(path, uid, sop_class, meta.TransferSyntaxUID)

    @property
    def label(self) -> str:
        return class_name(self.sop_class)

    def uncompressed(self) -> Dataset:
        """The same instance, for a peer that won't take it as it is stored."""
        dataset = dcmread(self.path)
        if self.syntax.is_compressed:
            frames = open_frames(self.path)
            numbers = range(1, frames.count + 1)
            del dataset.PixelData
            pixels = b"".join(frames.picture(number).rgb().tobytes() for number in numbers)
            dataset.add_new("PixelData", "OB", pixels + bytes(len(pixels) % 2))
            dataset.PhotometricInterpretation, dataset.PlanarConfiguration = "RGB", 0
            dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        return dataset


class Fate(StrEnum):
    STORED = "stored"
    LATER = "later"
    """The destination couldn't take it just now."""
    FAILED = "failed"
    """It gave an error that some archives use for passing faults, and others for lasting ones."""
    REFUSED = "refused"


@dataclass(frozen=True)
class Outcome:
    fate: Fate
    message: str | None = None


STORED = Outcome(Fate.STORED)


def class_name(sop_class: str) -> str:
    return UID(sop_class).name.removesuffix(" Storage")


def class_refused(peer: Peer, sop_class: str) -> Outcome:
    return Outcome(
        Fate.REFUSED,
        f"{peer.name} refused {class_name(sop_class)}. Enable it there, "
        "or remove it from this destination's results.",
    )


def outcome_of(status: int, peer: Peer, file: Outgoing) -> Outcome:
    """What a C-STORE status or a STOW-RS failure reason means (PS3.4 B.2.3, PS3.7 annex C).

    The peer's own comment is left out, since it may name the patient.
    """
    if status in (0, _DUPLICATE, *_WARNINGS) or status >> 12 == 0xB:
        return STORED
    if status == _CLASS_NOT_SUPPORTED:
        return class_refused(peer, file.sop_class)
    said = f"{peer.name} answered {file.label} with status 0x{status:04X}"
    if status >> 8 == 0xA9:
        return Outcome(Fate.REFUSED, f"{said}: it doesn't match the class. See its log.")
    if status >> 12 == 0xC:
        return Outcome(Fate.FAILED, f"{said}: it can't understand the object. See its log.")
    if status >> 8 == 0xA7:
        return Outcome(Fate.LATER, f"{said}: it is out of resources. Check its disk.")
    return Outcome(Fate.LATER, f"{said}. See its log.")
