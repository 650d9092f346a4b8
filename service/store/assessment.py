"""Assess a study: group its findings, keep its evidence, and judge each lesion."""

import zlib
from collections.abc import Mapping
from dataclasses import replace

from sqlalchemy import delete, exists, insert, select, update
from sqlalchemy.orm import Session

from service.clinical import leave
from service.clinical.assessment import AssessedLesion, Assessment
from service.clinical.grouping import doubts, group
from service.clinical.lesions import Lesion, Stratum, View
from service.clinical.terms import Exclusion
from service.settings import Settings
from service.store import gates, site
from service.store.dossiers import Dossier, load_dossiers
from service.store.evidence import lock_evidence, record_calls, settle
from service.store.lesions import lesion_records, new_lesions
from service.store.tables.evidence import Call, LesionRecord, PatientExclusion, Score, StratumRow
from service.store.tables.reports import Report
from service.store.tables.studies import Origin, Study, StudyState
from service.store.views import Seen, look_at


def assess(session: Session, study: Study, settings: Settings) -> Assessment:
    """Bring a locked study from `load_study` up to date, and say what follows from it."""
    lock_evidence(session)
    seen = look_at(study)
    _group(session, study, seen)
    records = _update_records(session, study, seen)
    lesions = describe(seen, records)
    candidates_before = set(
        session.scalars(select(Call.id).where(Call.study_id == study.id, Call.frozen))
    )
    keep_evidence(session, study, seen, records, lesions, settings)
    dossier = settle(session, [study.patient_id], settings.gate.size_mm)[study.id]
    assessment = _conclude(session, study, seen, lesions, dossier, settings, candidates_before)

    malignancy = assessment.malignancy
    study.malignancy_score = malignancy.score if malignancy else None
    study.flagged = bool(malignancy and malignancy.flagged)
    study.lesion_count = len(assessment.lesions)
    return assessment


def read_assessment(session: Session, study: Study, settings: Settings) -> Assessment:
    """The same without writing. Findings that `assess` hasn't grouped yet are in no lesion."""
    seen = look_at(study)
    dossier = load_dossiers(session, [study.patient_id])[study.id]
    if None in (sighting.lesion for sighting in seen.sightings):
        seen.incomplete = seen.incomplete or "Captures are still being analysed."
    return _conclude(session, study, seen, describe(seen, dossier.records), dossier, settings)


def describe(seen: Seen, records: Mapping[int, LesionRecord]) -> dict[int, Lesion]:
    """The lesions that have views, by number, without their pathology."""
    lesions = {
        number: Lesion(number, views, records[number].site, records[number].size_mm)
        for number, views in seen.lesion_views().items()
    }
    if len(lesions) < 2 or not seen.model_set:
        return lesions
    # A doubt can only matter to a lesion that might be left.
    asked = {n for n, lesion in lesions.items() if lesion.call and not lesion.call.neoplastic}
    same, other = (seen.model_set.thresholds[name] for name in ("same_lesion", "other_lesion"))
    grouped = [sighting for sighting in seen.sightings if sighting.lesion]
    for number, twins in doubts(grouped, asked, same, other).items():
        lesion, separate = lesions[number], records[number].separate_from
        if may_be := tuple(
            twin
            for twin in sorted(twins.difference(separate))
            if number not in records[twin].separate_from
            and (lesion.site is None or lesion.site.agrees_with(lesions[twin].site))
        ):
            lesions[number] = replace(lesion, may_be=may_be)
    return lesions


def keep_evidence(
    session: Session,
    study: Study,
    seen: Seen,
    records: Mapping[int, LesionRecord],
    lesions: Mapping[int, Lesion],
    settings: Settings,
    *,
    scored: bool = True,
) -> None:
    """Store the calls and the score of the weights behind `seen`, unless they trained on it."""
    model_sets, malignancy = seen.model_sets.values(), seen.malignancy
    weights = {model_set.digest for model_set in model_sets}
    exam = leave.Exam(bool(malignancy and malignancy.flagged), seen.incomplete)
    fair = not any(study.uid in model_set.trained_on for model_set in model_sets)
    called = [
        (records[number], lesion)
        for number, lesion in lesions.items()
        if fair and leave.is_test_case(lesion, lesions, exam, settings.gate.size_mm)
    ]
    record_calls(session, study, weights, called)

    scores = delete(Score).where(Score.study_id == study.id)
    # With no frame left, the scores of all weights go.
    session.execute(scores.where(Score.weights.in_(weights)) if weights else scores)
    scored = scored and bool(study.patient.identifier) and study.state is not StudyState.HELD
    if scored and malignancy and fair and len(weights) == 1 and not seen.incomplete:
        score = insert(Score).values(study_id=study.id, weights=weights.pop(), **vars(malignancy))
        session.execute(score)


def _group(session: Session, study: Study, seen: Seen) -> None:
    if not seen.model_set or all(sighting.lesion for sighting in seen.sightings):
        return
    last = max((lesion.number for lesion in study.lesions), default=0)
    numbers = group(seen.sightings, seen.model_set.thresholds["same_lesion"], last + 1)
    new_lesions(session, study, max(numbers) - last)
    ids = {lesion.number: lesion.id for lesion in study.lesions}
    for index, number in enumerate(numbers):
        if not seen.sightings[index].lesion:
            seen.findings[index].lesion_id = ids[number]
            seen.sightings[index] = seen.sightings[index]._replace(lesion=number)


def _update_records(session: Session, study: Study, seen: Seen) -> dict[int, LesionRecord]:
    records = lesion_records(session, study)
    views, notes = seen.lesion_views(), seen.lesion_notes()
    changed = []
    for number, record in records.items():
        if record.views != (checksum := _checksum(views.get(number, []))):
            record.views = checksum
            changed.append(record.lesion_id)
        note = notes.get(number)
        header = (note.site, note.size_mm) if note else (None, None)
        if (record.header_site, record.header_size_mm) != header:
            record.header_site, record.header_size_mm = header
    if changed:
        # Calls that were replayed through other weights rested on the views as they were.
        session.execute(update(Call).where(Call.lesion_id.in_(changed)).values(holds=False))

    noted = (PatientExclusion.study_id == study.id) & ~PatientExclusion.entered
    if set(session.scalars(select(PatientExclusion.kind).where(noted))) != seen.exclusions:
        session.execute(delete(PatientExclusion).where(noted))
        session.add_all(
            PatientExclusion(study_id=study.id, kind=kind, entered=False)
            for kind in seen.exclusions
        )
    return records


def _checksum(views: list[View]) -> int:
    text = repr([(view.finding_id, view.typing is None) for view in views])
    return 1 + zlib.crc32(text.encode()) if views else 0


def _conclude(
    session: Session,
    study: Study,
    seen: Seen,
    lesions: Mapping[int, Lesion],
    dossier: Dossier,
    settings: Settings,
    candidates_before: set[int] | None = None,
) -> Assessment:
    """With `candidates_before`, the ids of the calls frozen earlier, it records what it offers."""
    rules, malignancy = settings.gate, seen.malignancy
    exclusions = dossier.exclusions | (
        {Exclusion.EARLIER_CANCER} if dossier.after_cancer else set()
    )
    flagged = bool(malignancy and malignancy.flagged)
    exam = leave.Exam(flagged, seen.incomplete, exclusions, dossier.unidentified)

    strata = _strata(session, {lesion.stratum for lesion in lesions.values()})
    judged = {stratum: gates.gate_of(session, row, rules) for stratum, row in strata.items()}
    open_strata = {stratum for stratum, gate in judged.items() if gate.open}
    enabled = bool(gates.enabled_by(session))
    on_offer = enabled and not study.shadow
    key = site.get(session, gates.AUDIT_KEY) if on_offer else None
    drawn = key is not None and leave.drawn_for_audit(key, study.uid, rules.audit_one_in)
    reported = session.scalar(select(exists().where(Report.study_id == study.id)))
    in_progress = study.origin is Origin.LIVE and not (study.ended_at or reported)

    facts, calls = dossier.facts(), {(call.number, call.weights): call for call in dossier.calls}
    assessed = []
    for number, bare in lesions.items():
        record, known, stratum = dossier.records[number], facts[number], bare.stratum
        told = (known.site, known.size_mm, record.done, known.histology, bool(known.jars))
        lesion = Lesion(number, bare.views, *told, bare.may_be) if known.jars else bare
        offer = leave.Offer(stratum in open_strata, enabled, drawn, study.shadow)
        call = calls.get((number, stratum.weights)) if stratum else None
        if call and call.frozen:
            # Once reported, a candidate keeps its terms: a gate's opening revises no past report.
            if candidates_before is not None and not (reported and call.id in candidates_before):
                call.offered, call.audit = offer.gate_open and on_offer, call.audit or drawn
            offer = offer._replace(audit=call.audit, too_late=not call.offered)

        verdict = leave.Verdict(
            leave.candidacy(lesion, lesions, exam, rules.size_mm),
            leave.permission(lesion, offer),
            live=in_progress or record.shown_live,
        )
        said = stratum in open_strata and verdict.advice in leave.MAY_BE_LEFT
        if said and stratum and candidates_before is not None:
            record.flagged_in = record.flagged_in or strata[stratum].id
            record.shown_live = verdict.live
        assessed.append(AssessedLesion(number, bare.views, *told, bare.may_be, verdict=verdict))

    return Assessment(
        malignancy=malignancy,
        no_score_reason=seen.no_score_reason,
        demonstration=any(model_set.demonstration for model_set in seen.model_sets.values()),
        malignant_frames=frozenset(seen.malignant_frames),
        lesions=tuple(assessed),
        exclusions=exclusions,
        entered_exclusions=dossier.entered_exclusions,
        largest_mm=rules.size_mm,
        evidence={
            "enabled": enabled,
            "strata": [stratum._asdict() | gate.summary() for stratum, gate in judged.items()],
        },
    )


def _strata(session: Session, wanted: set[Stratum | None]) -> dict[Stratum, StratumRow]:
    rows = session.scalars(select(StratumRow).order_by(StratumRow.id)) if wanted else ()
    known = {Stratum(row.weights, row.processor, row.light): row for row in rows}
    return {stratum: row for stratum, row in known.items() if stratum in wanted}
