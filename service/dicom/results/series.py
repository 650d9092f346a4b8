"""What all results share: the patient and study that they file under, and their revision."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from typing import NamedTuple, Protocol

import highdicom as hd
from pydicom.uid import ExplicitVRLittleEndian

from service.dicom.origin import MANUFACTURER, MODEL, VERSION, new_uid
from service.dicom.results.encoding import (
    CHARACTER_SET,
    Elements,
    attributes,
    encoded,
    part10,
    sequence,
)
from service.report.content import Stamp, Wording
from service.settings import ResultKind
from service.store.reports import REJECTION


class Instance(Protocol):
    @property
    def sop_class(self) -> str: ...

    @property
    def uid(self) -> str: ...

    @property
    def series_uid(self) -> str: ...


class Stored(Instance, Protocol):
    """A result of some revision."""

    @property
    def kind(self) -> str: ...


@dataclass(frozen=True)
class ResultFile:
    kind: str
    sop_class: str
    uid: str
    series_uid: str
    data: bytes
    """A Part 10 file."""


@dataclass(frozen=True)
class Revision:
    number: int
    created_at: datetime
    previous: Sequence[Stored] = ()
    """The results of the revision that it replaces."""

    @property
    def stamp(self) -> Stamp:
        return Stamp(self.number, self.created_at)


class Reference(NamedTuple):
    """An image, or one frame of it."""

    sop_class: str
    uid: str
    series_uid: str
    frame: int | None = None

    @classmethod
    def to(cls, instance: Instance, frame: int | None = None) -> "Reference":
        return cls(instance.sop_class, instance.uid, instance.series_uid, frame)


class Role(Enum):
    """Each has a series of its own in each revision, in this order."""

    PAGES = (ResultKind.SECONDARY_CAPTURE, "OT", "summary and findings")
    REPORT = (ResultKind.STRUCTURED_REPORT, "SR", "structured report")
    OUTLINES = (ResultKind.PRESENTATION_STATE, "PR", "outlines")
    DOCUMENT = (ResultKind.PDF, "DOC", "PDF report")
    KEY_IMAGES = (ResultKind.KEY_OBJECTS, "KO", "key images")
    KEY_FRAMES = (ResultKind.SECONDARY_CAPTURE, "OT", "key frames")
    REJECTION_NOTE = (REJECTION, "KO", "rejection note")


class Series:
    """Writes the instances of one series."""

    def __init__(self, wording: Wording, revision: Revision, role: Role, sop_class: str) -> None:
        kind, modality, title = role.value
        self._kind, self._sop_class, self._uid, self._count = str(kind), sop_class, new_uid(), 0
        who, time = wording.identity, revision.stamp.local_time.replace(microsecond=0, tzinfo=None)
        replaces = f" (replaces {revision.number - 1})" if revision.number > 1 else ""
        # highdicom refuses some identities that archives hold, so that is laid over its header.
        header = hd.SOPClass(
            study_instance_uid=self._uid,
            series_instance_uid=self._uid,
            # After the tower's own series, and the newest revision last.
            series_number=9000 + 10 * revision.number + list(Role).index(role),
            sop_instance_uid=self._uid,
            sop_class_uid=sop_class,
            instance_number=1,
            modality=modality,
            manufacturer=MANUFACTURER,
            manufacturer_model_name=MODEL,
            software_versions=VERSION,
            # Series lists cut descriptions short, so the revision comes early.
            series_description=f"Colosight rev {revision.number}{replaces}: {title}",
            specific_character_set=CHARACTER_SET,
        )
        # No offset from UTC is declared: it would apply to the study's time too, which isn't ours.
        for prefix in ("InstanceCreation", "Series", "Content"):
            if prefix != "Content" or "ContentDate" in header:
                setattr(header, f"{prefix}Date", time.date())
                setattr(header, f"{prefix}Time", time.time())
        # Some peers count bytes, not characters. A cut description could replace the archive's own.
        description = who.description if len(who.description.encode()) <= 64 else ""
        optional = {"IssuerOfPatientID": who.issuer, "StudyDescription": description}
        self._header = encoded(header) | attributes(
            StudyInstanceUID=who.study_uid,
            PatientName=who.patient_name,
            PatientID=who.patient_id,
            PatientBirthDate=who.birth_date,
            PatientSex=who.sex,
            AccessionNumber=who.accession,
            StudyID=who.study_id,
            StudyDate=who.study_date,
            StudyTime=who.study_time,
            ReferringPhysicianName=who.referring_physician,
            **{keyword: value for keyword, value in optional.items() if value},
        )

    def instance(self, body: Elements, syntax: str = ExplicitVRLittleEndian) -> ResultFile:
        self._count += 1
        uid = new_uid()
        dataset = self._header | attributes(SOPInstanceUID=uid, InstanceNumber=self._count) | body
        data = part10(dataset, self._sop_class, uid, syntax)
        return ResultFile(self._kind, self._sop_class, uid, self._uid, data)


def referenced(instance: Instance, frame: int | None = None) -> Elements:
    """The SOP Instance Reference Macro."""
    item = attributes(
        ReferencedSOPClassUID=instance.sop_class, ReferencedSOPInstanceUID=instance.uid
    )
    return item | attributes(ReferencedFrameNumber=frame) if frame else item


def by_series(keyword: str, instances: Iterable[Instance]) -> Elements:
    """A Referenced Series Sequence that lists each instance once, under `keyword`."""
    series: dict[str, dict[str, Instance]] = defaultdict(dict)
    for instance in instances:
        series[instance.series_uid][instance.uid] = instance
    items = (
        attributes(SeriesInstanceUID=uid) | sequence(keyword, map(referenced, members.values()))
        for uid, members in series.items()
    )
    return sequence("ReferencedSeriesSequence", items)


def in_study(keyword: str, wording: Wording, instances: Sequence[Instance]) -> Elements:
    """A sequence with the Hierarchical SOP Instance Reference Macro, or none if there are none."""
    study = attributes(StudyInstanceUID=wording.identity.study_uid)
    items = [study | by_series("ReferencedSOPSequence", instances)]
    return sequence(keyword, items) if instances else {}


def predecessors(wording: Wording, revision: Revision, kind: ResultKind) -> Elements:
    replaced = [result for result in revision.previous if result.kind == kind]
    return in_study("PredecessorDocumentsSequence", wording, replaced)
