"""What one report says. It is built once, stored as JSON, and every rendering reads only this."""

from collections import defaultdict
from datetime import date, datetime
from enum import StrEnum
from hashlib import sha256
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from models.findings import Light

DISCLAIMER = "Research software, not a certified medical device. Not verified by a clinician."
DEMONSTRATION = "demonstration model, not trained on pathology"


def reading_name(patient_name: str) -> str:
    """A DICOM name for reading: "Yamada, Tarou / 山田 太郎"."""
    spellings = []
    # An equals sign parts one script from the next. In a name that is all ASCII it is just a sign.
    for group in [patient_name] if patient_name.isascii() else patient_name.split("="):
        family, _, rest = group.partition("^")
        parts = (family.strip(), " ".join(rest.replace("^", " ").split()))
        # Scripts without capitals, such as Chinese and Arabic, set no comma after the family name.
        spellings.append(
            (" " if group.upper() == group.lower() else ", ").join(filter(None, parts))
        )
    return " / ".join(filter(None, spellings)) or "No name"


class _Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Tone(StrEnum):
    """What kind of news a sentence is. Each has a shape as well as a colour."""

    MALIGNANT = "malignant"
    NEOPLASTIC = "neoplastic"
    NON_NEOPLASTIC = "non-neoplastic"
    UNSURE = "unsure"
    LEAVE = "leave"
    NEUTRAL = "neutral"


class Identity(_Value):
    """The patient and study that results file under, in valid DICOM."""

    patient_name: str
    patient_id: str
    issuer: str
    birth_date: date | None
    sex: str
    study_uid: str
    accession: str
    study_id: str
    study_date: date | None
    study_time: str
    referring_physician: str
    description: str

    @property
    def name(self) -> str:
        return reading_name(self.patient_name)

    @property
    def details(self) -> tuple[str, ...]:
        """What tells this patient and examination from others, the ID first."""
        details = (
            f"ID {self.patient_id}" if self.patient_id else "No patient ID",
            f"born {self.birth_date}" if self.birth_date else "",
            f"examined {self.study_date}" if self.study_date else "",
            f"accession {self.accession}" if self.accession else "",
        )
        return tuple(filter(None, details))


class Source(_Value):
    """A capture that the report accounts for."""

    capture_id: int
    label: str
    """As a reader finds it in the PACS: "Capture 12"."""
    uid: str
    sop_class: str
    series_uid: str
    width: int
    height: int
    frame_count: int
    clip: bool
    analysed: bool
    problem: str | None
    """Why it was skipped or failed: "skipped: blurred"."""


class Call(_Value):
    """An optical diagnosis."""

    tone: Tone
    text: str
    """Such as "Neoplastic appearance"."""
    detail: str
    """Such as "NICE-style type 2, high confidence", or why it wasn't typed."""
    p_neoplastic: float | None = None
    neoplastic: bool | None = None
    nice_type: int | None = None
    high_confidence: bool | None = None

    @property
    def sentence(self) -> str:
        return f"{self.text}. {self.detail}."


class Outline(_Value):
    """One finding, in the source's pixels."""

    finding_id: int
    lesion: int
    box: tuple[int, int, int, int]
    points: tuple[tuple[int, int], ...]
    score: float | None
    """None where a person added it."""
    call: Call
    """Of this view alone. The lesion's call may rest on another."""


class FrameWording(_Value):
    """A frame that holds a finding or was flagged."""

    source: Source
    number: int
    label: str
    """Such as "Capture 12", or "Capture 3 at 0:41"."""
    field: tuple[int, int, int, int]
    light: Light | None
    outlines: tuple[Outline, ...]
    malignant: bool
    heat_map: tuple[tuple[int, ...], ...] | None
    """Only where `malignant`. Rows of 0 to 255 that span `field`."""


class CriterionWording(_Value):
    name: str
    label: str
    """What it asks for, in a few words: "Rectosigmoid"."""
    state: str
    """One of "met", "not met" or "unknown"."""
    reason: str


class Advice(_Value):
    """A lesion's diagnose-and-leave verdict."""

    flag: bool
    tone: Tone
    text: str
    """A few words: "No diagnose-and-leave flag"."""
    reason: str
    criteria: tuple[CriterionWording, ...]
    evidence: str = ""
    """The gate's counts. They move with other patients' results, so the digest leaves them out."""

    @property
    def sentence(self) -> str:
        return f"{self.text}. {self.reason}"


class LesionWording(_Value):
    number: int
    call: Call
    site: str | None
    """A value of the clinical `Site`."""
    size_mm: float | None
    place: str
    """Such as "Sigmoid colon, 4 mm", or which of the two wasn't given."""
    seen_in: str
    """Such as "Captures 12, 13"."""
    best_finding_id: int
    advice: Advice

    @property
    def sentence(self) -> str:
        return f"Lesion {self.number}: {self.call.sentence} {self.place}. {self.seen_in}."


class MalignancyWording(_Value):
    score: float | None
    flagged: bool
    demonstration: bool
    text: str
    """The score or why there is none, with the demonstration warning where that applies."""
    alert: str | None
    """Such as "Malignant-appearing: review", where flagged."""
    where: str | None
    """What raised the flag: "Captures 4, 5"."""
    alert_detail: str | None
    """The same, with the demonstration warning where that applies."""

    @property
    def alert_sentence(self) -> str | None:
        return self.alert and f"{self.alert}. {self.alert_detail}."


class Wording(_Value):
    identity: Identity
    headline: str
    """Such as "2 lesions found"."""
    tone: Tone
    tally: str
    """Such as "1 neoplastic, 1 non-neoplastic in appearance", or what the headline doesn't mean."""
    coverage: str
    """Such as "38 of 40 captures analysed"."""
    gaps: tuple[str, ...]
    """One sentence for each reason that captures or frames were left out, naming them."""
    malignancy: MalignancyWording
    lesions: tuple[LesionWording, ...]
    frames: tuple[FrameWording, ...]
    sources: tuple[Source, ...]
    notes: tuple[str, ...]
    """Limits that a report states once."""
    weights: tuple[str, ...]
    """The digests of the weights and thresholds that made the findings."""

    @property
    def digest(self) -> str:
        """Equal for two reports that tell a reader the same."""
        running = {"lesions": {"__all__": {"advice": {"evidence"}}}}
        return sha256(self.model_dump_json(exclude=running).encode()).hexdigest()

    @property
    def leave_flags(self) -> list[int]:
        """The numbers of the lesions that carry the diagnose-and-leave flag."""
        return [lesion.number for lesion in self.lesions if lesion.advice.flag]

    def views(self) -> list[tuple[LesionWording, list[tuple[FrameWording, Outline]]]]:
        """Each lesion with its findings, the one that gives its call first."""
        seen = defaultdict(list)
        for frame in self.frames:
            for outline in frame.outlines:
                seen[outline.lesion].append((frame, outline))
        best = {lesion.best_finding_id for lesion in self.lesions}
        return [
            (lesion, sorted(seen[lesion.number], key=lambda view: view[1].finding_id not in best))
            for lesion in self.lesions
        ]


class Stamp(NamedTuple):
    """Which revision a rendering belongs to."""

    number: int
    created_at: datetime

    @property
    def text(self) -> str:
        replaces = f", replaces {self.number - 1}" if self.number > 1 else ""
        return f"Revision {self.number}{replaces}"

    @property
    def local_time(self) -> datetime:
        """As the clinic's clock shows it, like the times in the captures."""
        return self.created_at.astimezone()
