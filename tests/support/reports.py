"""A report of chosen findings, from the real rules and wording but with no database."""

from dataclasses import replace
from datetime import UTC, date, datetime
from io import BytesIO
from itertools import count

from pydicom import dcmread
from pydicom.uid import VLEndoscopicImageStorage

from colosight.demo import phantom
from models.findings import Status
from service.clinical import leave
from service.clinical.assessment import AssessedLesion, Assessment
from service.clinical.lesions import Lesion, View
from service.dicom.results import Revision, build_results
from service.media.pictures import ArrayPicture
from service.report.content import Stamp
from service.report.wording import word
from service.settings import ResultKind
from service.store.frames import frame_row
from service.store.tables.findings import Provenance
from service.store.tables.studies import Capture, CaptureStatus, Patient, Study
from tests.support.studies import MODEL_SET, SIZE

NOW = datetime(2025, 3, 14, 10, 5, tzinfo=UTC)
STAMP = Stamp(1, NOW)
CLOSED, OPEN = leave.Offer(gate_open=False, enabled=False), leave.Offer(True, True)


def wording_of(
    *results,
    places=None,
    offer=CLOSED,
    live=False,
    evidence=None,
    model_set=MODEL_SET,
    capture=None,
    patient_id="PHANTOM-1",
    **columns,
):
    """A capture for each FrameResult. A finding's `look` is its lesion's number less one.

    `places` gives (site, size) by lesion number. `capture` and the other keywords set columns.
    """
    study = Study(
        **{
            "uid": "2.25.1001",
            "patient": Patient(identifier=patient_id, issuer="HOSPITAL"),
            "patient_name": "Phantom^Synthetic",
            "birth_date": date(1960, 1, 1),
            "sex": "O",
            "accession": "SYNTHETIC-1",
            "number": "1",
            "study_date": date(2025, 3, 14),
            "study_time": "093000",
            "referring_physician": "",
            "description": "Colonoscopy",
        }
        | columns
    )
    views, malignant, ids = {}, set(), count(1)
    for number, result in enumerate(results, 1):
        study.captures.append(_capture(number, result, model_set, capture or {}))
        if model_set.flags_frame(result.malignancy_probability):
            malignant.add(number)
        for row, found in zip(study.captures[-1].frames[0].findings, result.findings, strict=True):
            row.id = next(ids)
            typing = None if number in malignant else found.typing
            seen = (result.light, typing, found.too_small, number in malignant, found.score)
            view = View(row.id, number, number, 1, *seen, model_set.digest, "")
            views.setdefault(int(found.appearance.argmax()) + 1, []).append(view)

    scores = [result.malignancy_probability for result in results]
    malignancy = model_set.malignancy(score for score in scores if score is not None)
    failed = any(result.status is Status.FAILED for result in results)
    exam = leave.Exam(
        bool(malignancy and malignancy.flagged), "A capture failed." if failed else None
    )
    lesions = []
    for number in sorted(views):
        facts = (number, views[number], *(places or {}).get(number, (None, None)))
        lesion = Lesion(*facts)
        criteria = (leave.candidacy(lesion, {}, exam, 5), leave.permission(lesion, offer))
        lesions.append(AssessedLesion(*facts, verdict=leave.Verdict(*criteria, live)))
    why = None if malignancy else "No white-light frame was analysed."
    assessment = Assessment(
        malignancy, why, model_set.demonstration, frozenset(malignant), tuple(lesions)
    )
    return word(study, replace(assessment, evidence=evidence or {}))


def _capture(number, result, model_set, columns):
    frame = frame_row(result, 1, 1)
    frame.id = frame.capture_id = number
    frame.provenance = Provenance(digest=model_set.digest)
    defaults = {
        "id": number,
        "uid": f"2.25.2000{number}",
        "sop_class": VLEndoscopicImageStorage,
        "series_uid": "2.25.1002",
        "series_number": 1,
        "number": number,
        "width": SIZE[0],
        "height": SIZE[1],
        "frame_count": 1,
        "clip": False,
        "status": CaptureStatus(result.status),
        "reason": result.reason,
    }
    return Capture(**defaults | columns, frames=[frame])


def open_phantom(capture_id, number):
    return ArrayPicture(phantom.frame(size=SIZE))


def results_of(wording, kinds=tuple(ResultKind), revision=None, open_frame=open_phantom, **options):
    return build_results(wording, revision or Revision(1, NOW), kinds, open_frame, **options)


def dataset_of(result):
    return dcmread(BytesIO(result.data))


def content_items(item):
    """Every content item of an SR, in reading order."""
    for child in item.get("ContentSequence", ()):
        yield child
        yield from content_items(child)


def values(item, meaning):
    """The text, code meaning or number of each content item of that name."""
    found = []
    for child in content_items(item):
        if any(name.CodeMeaning == meaning for name in child.get("ConceptNameCodeSequence", ())):
            if child.ValueType == "CODE":
                found.append(child.ConceptCodeSequence[0].CodeMeaning)
            elif child.ValueType == "NUM":
                found.append(float(child.MeasuredValueSequence[0].NumericValue))
            else:
                found.append(child.get("TextValue") or child.get("UID") or child)
    return found
