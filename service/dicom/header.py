"""Read a capture's header into plain values, however its sender spelled them."""

import re
import uuid
from dataclasses import dataclass, field
from datetime import date, datetime, time
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

from pydicom import Dataset
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from models.findings import UnreadableError
from service.media import container

_HISTORY = (
    "AdditionalPatientHistory",
    "AdmittingDiagnosesDescription",
    "MedicalAlerts",
    "PatientComments",
    "ReasonForStudy",
    "ReasonForTheRequestedProcedure",
    "ReasonForVisit",
)
_CODED_HISTORY = ("AdmittingDiagnosesCodeSequence", "ReasonForRequestedProcedureCodeSequence")
_tag = cache(Tag)
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]+")
_SHORT = 256
_LONGEST_TEXT = 10_240
"""DICOM's own limit for long text."""


class HeaderError(Exception):
    """The header can't be read, or doesn't say which instance and study this is."""


@dataclass(frozen=True)
class Header:
    dataset: Dataset
    sop_class: str
    uid: str
    _texts: dict[str, str] = field(default_factory=dict, repr=False)

    def text(self, keyword: str) -> str:
        if keyword not in self._texts:
            self._texts[keyword] = text(self.dataset, keyword)
        return self._texts[keyword]

    @cached_property
    def study_uid(self) -> str:
        return _uid(self.dataset, "StudyInstanceUID")

    @property
    def patient(self) -> tuple[str, str | None]:
        """The issuer and the ID."""
        identifier = self.text("PatientID")[:256]
        return (self.text("IssuerOfPatientID")[:256], identifier) if identifier else ("", None)

    def identity(self) -> dict[str, Any]:
        """The values of a Study that results copy, each valid DICOM."""
        sex = self.text("PatientSex")[:1].upper()
        study_time = self._time("StudyTime")
        return {
            "patient_name": _name(self.text("PatientName")),
            "birth_date": self._date("PatientBirthDate"),
            "sex": sex if sex in ("F", "M", "O") else "",
            "accession": self.text("AccessionNumber")[:256],
            "number": self.text("StudyID")[:16],
            "study_date": self._date("StudyDate"),
            "study_time": study_time.strftime("%H%M%S") if study_time else "",
            "referring_physician": _name(self.text("ReferringPhysicianName")),
            "description": self.text("StudyDescription")[:64],
        }

    @cached_property
    def examined_at(self) -> datetime:
        day, taken_at = self._date("StudyDate"), self.taken_at
        if day is None or (taken_at and taken_at.date() == day and not self._time("StudyTime")):
            return taken_at or datetime.now()
        return datetime.combine(day, self._time("StudyTime") or time())

    @cached_property
    def taken_at(self) -> datetime | None:
        for stem in ("Acquisition", "Content"):
            day = self._date(f"{stem}Date") or self._date("StudyDate")
            if day and (clock := self._time(f"{stem}Time")):
                return datetime.combine(day, clock)
        return None

    @property
    def age_years(self) -> int | None:
        """The lower of the stated age and the one from the birth date."""
        ages = []
        if stated := re.fullmatch(r"(\d{1,3}) ?([DWMY]?)", self.text("PatientAge").upper()):
            ages.append(int(stated[1]) // {"D": 365, "W": 52, "M": 12}.get(stated[2], 1))
        if born := self._date("PatientBirthDate"):
            day = self.examined_at
            ages.append(day.year - born.year - ((day.month, day.day) < (born.month, born.day)))
        return min(ages, default=None)

    @property
    def history(self) -> list[str]:
        coded = [code[2] for keyword in _CODED_HISTORY for code in self.codes(keyword)]
        return [line for line in (*map(self.text, _HISTORY), *coded) if line]

    def capture(self) -> dict[str, Any]:
        """The values of a Capture."""
        try:
            series_uid = _uid(self.dataset, "SeriesInstanceUID")
        except HeaderError:
            series_uid = f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, self.study_uid).int}"
        maker = (self.text("Manufacturer"), self.text("ManufacturerModelName"))
        return {
            "uid": self.uid,
            "sop_class": self.sop_class,
            "series_uid": series_uid,
            "series_number": self._number("SeriesNumber"),
            "number": self._number("InstanceNumber"),
            "taken_at": self.taken_at,
            "width": self._number("Columns") or 0,
            "height": self._number("Rows") or 0,
            "frame_count": self._number("NumberOfFrames") or 1,
            "processor": " ".join(maker).strip()[:256],
            "body_part": self.text("BodyPartExamined"),
            "regions": self.regions,
            "comments": self.text("ImageComments"),
        }

    @cached_property
    def regions(self) -> list[list[str]]:
        return self.codes("AnatomicRegionSequence") + self.codes("PrimaryAnatomicStructureSequence")

    def codes(self, keyword: str) -> list[list[str]]:
        """Each item of a code sequence as its scheme, value and meaning."""
        parts = ("CodingSchemeDesignator", "CodeValue", "CodeMeaning")
        return [[text(item, part) for part in parts] for item in items(self.dataset, keyword)[:20]]

    def _number(self, keyword: str) -> int | None:
        found = re.fullmatch(r"([+-]?\d{1,9})(\.0*)?", self.text(keyword))
        return int(found[1]) if found else None

    def _date(self, keyword: str) -> date | None:
        try:
            digits = re.sub(r"[./-]", "", self.text(keyword))
            day = date.fromisoformat(digits if digits.isdigit() else "")
        except ValueError:
            return None
        return day if 1850 <= day.year < 2200 else None

    def _time(self, keyword: str) -> time | None:
        try:
            return time.fromisoformat(self.text(keyword)).replace(tzinfo=None)
        except ValueError:
            return None


def read_header(file: Path) -> Header:
    try:
        dataset = container.read_header(file)
    except UnreadableError as error:
        raise HeaderError(str(error)) from error
    return Header(dataset, _uid(dataset, "SOPClassUID"), _uid(dataset, "SOPInstanceUID"))


def text(dataset: Dataset, keyword: str) -> str:
    """An attribute as one line of text, empty if it is missing or malformed."""
    element = dataset.get_item(tag) if (tag := _tag(keyword)) in dataset else None
    if isinstance(element, RawDataElement) and element.length < _SHORT:
        encodings = dataset.original_character_set
        spelling = encodings if isinstance(encodings, str) else tuple(encodings)
        return _raw_text(element._replace(value_tell=0), spelling)
    return _line(element and _value(dataset, keyword))


@lru_cache(maxsize=512)
def _raw_text(element: RawDataElement, encodings: str | tuple[str, ...]) -> str:
    """A study's captures repeat nearly every value, and pydicom is slow to convert one."""
    try:
        spelling = encodings if isinstance(encodings, str) else list(encodings)
        return _line(convert_raw_data_element(element, encoding=spelling).value)
    except Exception:  # pydicom has no one error for a bad value.
        return ""


def _line(value: Any) -> str:
    if value is None or isinstance(value, bytes):
        return ""
    joined = " ".join(map(str, value)) if isinstance(value, MultiValue) else str(value)
    return _CONTROL_CHARACTERS.sub(" ", joined[:_LONGEST_TEXT]).strip()


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    """A sequence's items, or none if it is missing or malformed."""
    return [item for item in _value(dataset, keyword) or () if isinstance(item, Dataset)]


def _value(dataset: Dataset, keyword: str) -> Any:
    try:
        return dataset[tag].value if (tag := _tag(keyword)) in dataset else None
    except Exception:  # pydicom parses a value on first use, and has no one error for a bad one.
        return None


def _uid(dataset: Dataset, keyword: str) -> str:
    # Looser than the standard, since devices do send leading zeros and letters.
    uid = text(dataset, keyword)
    if len(uid) > 64 or not re.fullmatch(r"[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*", uid):
        raise HeaderError(f"{keyword} is {'not a UID' if uid else 'missing'}")
    return uid


def _name(name: str) -> str:
    """A person's name within PN's bounds: three groups, each of five parts and 64 characters."""
    groups = ("^".join(group.split("^")[:5])[:64] for group in name.split("=")[:3])
    return "=".join(groups).rstrip("=")
