"""Turn what new weights say of a past examination into their evidence. Its findings stay as is."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Select, exists, select
from sqlalchemy.orm import Session

from models.findings import FrameResult, Light, Status
from service.settings import Settings
from service.store.assessment import describe, keep_evidence
from service.store.dossiers import load_dossiers
from service.store.evidence import lock_evidence, settle
from service.store.frames import frame_row
from service.store.tables.evidence import Jar, LesionRecord
from service.store.tables.findings import Finding, Frame, Provenance
from service.store.tables.studies import Capture, Study
from service.store.views import look_at

_TYPING = ("p_neoplastic", "neoplastic", "nice_type", "high_confidence", "too_small", "score")


def studies_to_replay(weights: str, after: int) -> Select[int]:
    """The ids of the studies with a lesion or a jar that these weights haven't analysed."""
    analysed = exists().where(
        Capture.study_id == Study.id,
        Frame.capture_id == Capture.id,
        Frame.provenance_id.in_(select(Provenance.id).filter_by(digest=weights)),
    )
    bears = exists().where(LesionRecord.study_id == Study.id) | exists().where(
        Jar.study_id == Study.id
    )
    return select(Study.id).where(Study.id > after, bears, ~analysed).order_by(Study.id)


def is_fair_test(session: Session, study: Study, largest_mm: float) -> bool:
    """Whether the old weights had no say in which of its lesions can be tested.

    They had, if they let a lesion be left, or if the pixels are gone of one that may be small
    and rectosigmoid.
    """
    dossier = load_dossiers(session, [study.patient_id])[study.id]
    if any(record.flagged_in for record in dossier.records.values()):
        return False
    gone, facts = {c.id for c in study.captures if c.path is None}, dossier.facts()
    for number, views in look_at(study).lesion_views().items():
        site, size_mm, *_ = facts[number]
        small = (site is None or site.is_rectosigmoid) and (size_mm or 0) <= largest_mm
        if small and any(view.capture_id in gone for view in views):
            return False
    return True


def note(frame: Frame, result: FrameResult) -> dict[str, Any]:
    """As JSON, what the new weights say of a frame and of the findings that it already has.

    A lesion that only they find has no number that pathology could refer to, and is left out.
    """
    findings = [
        {
            "of": known.id,
            "appearance": (new.appearance or b"").hex(),
            **{name: getattr(new, name) for name in _TYPING},
        }
        for new in frame_row(result, frame.number, 0).findings
        if (known := _same_finding(new.box, frame.findings))
    ]
    return {
        "status": result.status,
        "light": result.light,
        "intervention": result.intervention,
        "probability": result.malignancy_probability,
        "findings": findings,
    }


def keep_replay(
    session: Session,
    study: Study,
    provenance: Provenance,
    notes: Mapping[str, Any],
    settings: Settings,
) -> None:
    """`notes` holds a `note` for each kept frame of a locked study, under the frame's id."""
    lock_evidence(session)
    frames = {
        capture.id: [
            _frame(f, notes[str(f.id)], provenance) for f in capture.frames if str(f.id) in notes
        ]
        for capture in study.captures
    }
    seen = look_at(study, frames)
    if any(said["status"] == Status.FAILED for said in notes.values()):
        seen.incomplete = "A frame failed in the replay."
    records = load_dossiers(session, [study.patient_id])[study.id].records
    whole = all(capture.path for capture in study.current_captures if capture.frames)
    keep_evidence(session, study, seen, records, describe(seen, records), settings, scored=whole)
    settle(session, [study.patient_id], settings.gate.size_mm)


def _frame(old: Frame, said: Mapping[str, Any], provenance: Provenance) -> Frame:
    """A row that is never stored. People's marks, rejections and grouping carry over."""
    known = {finding.id: finding for finding in old.findings}
    findings = [
        Finding(
            lesion_id=known[new["of"]].lesion_id,
            rejected=known[new["of"]].rejected,
            appearance=bytes.fromhex(new["appearance"]),
            **{name: new[name] for name in _TYPING},
        )
        for new in said["findings"]
    ]
    return Frame(
        id=old.id,
        number=old.number,
        seconds=old.seconds,
        mark=old.mark,
        provenance_id=provenance.id,
        provenance=provenance,
        status=Status(said["status"]),
        light=said["light"] and Light(said["light"]),
        intervention=said["intervention"],
        malignancy_probability=said["probability"],
        findings=findings,
    )


def _same_finding(box: Sequence[int], known: Sequence[Finding]) -> Finding | None:
    """The one whose box holds this box's centre, and whose centre this box holds."""

    def holds(outer: Sequence[int], inner: Sequence[int]) -> bool:
        return all(0 <= inner[i] + inner[i + 2] / 2 - outer[i] <= outer[i + 2] for i in (0, 1))

    same = [finding for finding in known if holds(finding.box, box) and holds(box, finding.box)]
    return min(same, key=lambda finding: abs(finding.box[2] - box[2]), default=None)
