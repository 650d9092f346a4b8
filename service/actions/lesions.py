"""Apply a clinician's edits to a study: all of them or none, and one new revision."""

from collections.abc import Iterable, Sequence
from typing import assert_never

from sqlalchemy import delete
from sqlalchemy.orm import Session

from service.actions import edits as e
from service.errors import ConflictError, NotFoundError, UserError
from service.store.assessment import assess
from service.store.database import Store
from service.store.jars import enter_result
from service.store.lesions import lesion_records, new_lesions
from service.store.studies import load_study, lock_study, record_edit
from service.store.tables.evidence import LesionRecord, PatientExclusion
from service.store.tables.findings import Finding, Frame
from service.store.tables.studies import Study


def edit_study(
    store: Store, study_id: int, edits: Sequence[e.StudyEdit], who: str, version: int | None = None
) -> int:
    """Returns the study's new version. `version` is the one that the person saw."""
    with store.write() as session:
        lock_study(session, study_id)
        study = load_study(session, study_id)
        if version not in (None, study.version):
            raise ConflictError("Someone else has changed this study. Reload it and try again.")
        if not edits:
            return study.version
        # The models' calls are on record before anyone can edit them away.
        assess(session, study, store.settings)
        done = [_apply(session, study, edit, who) for edit in edits]
        session.flush()
        assess(session, study, store.settings)
        record_edit(session, study, who, " ".join(done))
        return study.version


def _apply(session: Session, study: Study, edit: e.StudyEdit, who: str) -> str:
    """Returns the sentence for the log. That outlives an erasure, so it names no diagnosis."""
    match edit:
        case e.SetSite():
            for record in _records(session, study, edit.lesions):
                record.entered_site = edit.site
            return f"Set the site of {_named(edit.lesions)} to {edit.site or 'none'}."
        case e.SetSize():
            for record in _records(session, study, edit.lesions):
                record.entered_size_mm = edit.size_mm
            size = f"{edit.size_mm:g} mm" if edit.size_mm else "none"
            return f"Set the size of {_named(edit.lesions)} to {size}."
        case e.SetDone():
            for record in _records(session, study, edit.lesions):
                record.done = edit.done
            return f"Recorded {_named(edit.lesions)} as {edit.done or 'undecided'}."
        case e.SetExclusions():
            session.execute(delete(PatientExclusion).filter_by(study_id=study.id, entered=True))
            session.add_all(
                PatientExclusion(study_id=study.id, kind=kind, entered=True)
                for kind in edit.exclusions
            )
            return "Set the exclusions."
        case e.Merge():
            _merge(session, study, _records(session, study, edit.lesions))
            return f"Merged {_named(edit.lesions)}."
        case e.Split():
            return _split(session, study, _findings(study, edit.findings))
        case e.Separate():
            [record] = _records(session, study, [edit.lesion])
            record.separate_from = [n.number for n in study.lesions if n.number != record.number]
            return f"Confirmed that lesion {edit.lesion} is none of the others."
        case e.Reject():
            for finding in _findings(study, edit.findings):
                finding.rejected = edit.rejected
            verb = "Rejected" if edit.rejected else "Restored"
            return f"{verb} {_named(edit.findings, 'finding')}."
        case e.AddFinding():
            return _add(session, study, edit)
        case e.MarkFrame():
            _frame(study, edit.frame).mark = edit.mark
            return f"Set the mark of frame {edit.frame} to {edit.mark or 'none'}."
        case e.EnterPathology():
            [record] = _records(session, study, [edit.lesion])
            enter_result(session, study, record, edit.histology, who)
            return f"Entered pathology for lesion {edit.lesion}."
    assert_never(edit)


def _merge(session: Session, study: Study, records: list[LesionRecord]) -> None:
    survivor, *others = records
    if not others:
        raise UserError("Merging needs at least two lesions.")
    sites = [record.site for record in records if record.site]
    if not all(one.agrees_with(another) for one in sites for another in sites):
        raise UserError("These lesions are recorded at different sites. Put that right first.")
    survivor.entered_site = next((r.entered_site for r in records if r.entered_site), None)
    if any(record.entered_size_mm for record in records):
        survivor.entered_size_mm = max(record.size_mm or 0 for record in records)
    survivor.done = next((record.done for record in records if record.done), None)
    ids, numbers = {r.lesion_id for r in others}, {r.number for r in others}
    for record in lesion_records(session, study).values():
        if record.number in numbers or record.merged_into in numbers:
            record.merged_into = survivor.number
    for finding in _all_findings(study).values():
        if finding.lesion_id in ids:
            finding.lesion_id = survivor.lesion_id


def _split(session: Session, study: Study, findings: list[Finding]) -> str:
    sources = {finding.lesion_id for finding in findings}
    source = next((lesion for lesion in study.lesions if {lesion.id} == sources), None)
    if source is None:
        raise UserError("Findings that are split off must all belong to one lesion.")
    views = [
        f for f in _all_findings(study).values() if f.lesion_id == source.id and not f.rejected
    ]
    if set(views) <= set(findings):
        raise UserError(f"Splitting must leave lesion {source.number} at least one finding.")
    [record] = new_lesions(session, study, 1)
    record.separate_from = [source.number]
    for finding in findings:
        finding.lesion_id = record.lesion_id
    return f"Split lesion {record.number} from lesion {source.number}."


def _add(session: Session, study: Study, edit: e.AddFinding) -> str:
    frame, (x, y, width, height) = _frame(study, edit.frame), edit.box
    right, bottom, capture = x + width, y + height, frame.capture
    if not (x < right <= capture.width and y < bottom <= capture.height):
        raise UserError(f"The box must lie within the {capture.width}×{capture.height} picture.")
    [record] = (
        _records(session, study, [edit.lesion]) if edit.lesion else new_lesions(session, study, 1)
    )
    outline = [[x, y], [right, y], [right, bottom], [x, bottom]]
    frame.findings.append(Finding(box=list(edit.box), outline=outline, lesion_id=record.lesion_id))
    return f"Added a finding to lesion {record.number}."


def _records(session: Session, study: Study, numbers: Iterable[int]) -> list[LesionRecord]:
    records, wanted = lesion_records(session, study), sorted(set(numbers))
    for number in wanted:
        if number not in records:
            raise NotFoundError(f"This study has no lesion {number}.")
        if survivor := records[number].merged_into:
            raise UserError(f"Lesion {number} was merged into lesion {survivor}. Edit that one.")
    return [records[number] for number in wanted]


def _all_findings(study: Study) -> dict[int, Finding]:
    frames = (frame for capture in study.captures for frame in capture.frames)
    return {finding.id: finding for frame in frames for finding in frame.findings}


def _findings(study: Study, ids: Sequence[int]) -> list[Finding]:
    findings = _all_findings(study)
    if absent := set(ids) - findings.keys():
        raise NotFoundError(f"This study has no finding {min(absent)}.")
    return [findings[finding_id] for finding_id in ids]


def _frame(study: Study, frame_id: int) -> Frame:
    for capture in study.current_captures:
        for frame in capture.frames:
            if frame.id == frame_id:
                return frame
    raise NotFoundError(f"This study has no frame {frame_id}.")


def _named(numbers: Sequence[int], noun: str = "lesion") -> str:
    return f"{noun}{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
