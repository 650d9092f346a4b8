"""Keep each call's outcome true to the pathology, and let nothing but a correction undo a miss."""

import secrets
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeVar

from sqlalchemy import Select, delete, insert, or_, select, update
from sqlalchemy.orm import Session

from service.clinical.gate import DAY, MISSES, RESULTS, Outcome, seconds
from service.clinical.leave import is_small_rectosigmoid
from service.clinical.lesions import Lesion, Stratum
from service.clinical.matching import Reference
from service.clinical.terms import Done, Histology
from service.store import site
from service.store.dossiers import Dossier, Facts, carry_forward, load_dossiers
from service.store.jars import find_examinations, homeless_jars, match_lesions, place, reference_of
from service.store.tables.evidence import Call, Jar, LesionRecord, StratumRow
from service.store.tables.findings import Finding, Frame
from service.store.tables.studies import Patient, Study

T = TypeVar("T")


def batches(items: Iterable[T], size: int = 2000) -> Iterator[list[T]]:
    """Few enough at a time for a query's parameters."""
    listed = list(items)
    return (listed[start : start + size] for start in range(0, len(listed), size))


def lock_evidence(session: Session) -> None:
    """One writer at a time, since a jar or an exclusion reaches beyond one study.

    Lock every study that the transaction needs before this, and none after.
    """
    site.put(session, "evidence-lock", "")


def settle(session: Session, patient_ids: Collection[int], largest_mm: float) -> dict[int, Dossier]:
    """Match these patients' jars and work out their calls' outcomes. Needs the evidence lock."""
    dossiers = load_dossiers(session, patient_ids)
    if homeless := homeless_jars(session, [dossier.reference for dossier in dossiers.values()]):
        examinations, patients = find_examinations(session, set(map(reference_of, homeless)))
        if not set(patients.values()) <= set(patient_ids):
            return settle(session, {*patient_ids, *patients.values()}, largest_mm)
        for jar in homeless:
            place(jar, examinations[reference_of(jar)], dossiers)
        carry_forward(dossiers.values())

    changed = set()
    for dossier in dossiers.values():
        match_lesions(dossier)
        facts, at = dossier.facts(), seconds(dossier.examined_at)
        for call in dossier.calls:
            before = (call.outcome, call.at, call.patient)
            outcome = _outcome(call, dossier, facts[call.number], largest_mm)
            # Moved to a patient who already has a trial, a miss would drop out of the proof.
            stays = call.outcome in MISSES and outcome in MISSES
            after = (outcome, at, call.patient if stays else dossier.patient_id)
            if after != before:
                if call.outcome in RESULTS or outcome in RESULTS:
                    changed.add(call.stratum_id)
                call.outcome, call.at, call.patient = after
    _restamp(session, changed)
    session.flush()
    return dossiers


def record_calls(
    session: Session,
    study: Study,
    weights: Collection[str],
    called: Sequence[tuple[LesionRecord, Lesion]],
) -> None:
    """Store the calls that these weights now make with high confidence. Their others lapse."""
    of_study = select(Call).where(Call.study_id == study.id, Call.weights.in_(weights))
    calls = {(call.lesion_id, call.weights): call for call in session.scalars(of_study)}
    strata = {stratum: _stratum_id(session, stratum) for stratum in _strata(called)}
    holding = set()
    for record, lesion in called:
        if lesion.stratum is None or lesion.call is None:
            continue
        key, stratum_id = (record.lesion_id, lesion.stratum.weights), strata[lesion.stratum]
        if (call := calls.get(key)) is None:
            call = calls[key] = Call(
                lesion_id=record.lesion_id,
                study_id=study.id,
                weights=lesion.stratum.weights,
                stratum_id=stratum_id,
                at=seconds(study.examined_at),
                patient=study.patient_id,
                number=record.number,
                neoplastic=lesion.call.neoplastic,
            )
            session.add(call)
        elif not (call.frozen or call.outcome in RESULTS):
            call.stratum_id, call.neoplastic = stratum_id, lesion.call.neoplastic
        if call.neoplastic == lesion.call.neoplastic:
            holding.add(key)
    for known, call in calls.items():
        if call.holds != (known in holding):
            call.holds = known in holding


def forget_patient(session: Session, patient_id: int) -> None:
    """Call this before deleting a patient. Their misses stay, with only a day and a stratum."""
    studies = select(Study.id).where(Study.patient_id == patient_id).order_by(Study.id)
    session.execute(studies.with_for_update(key_share=True))
    lock_evidence(session)
    dossiers = load_dossiers(session, [patient_id]).values()
    anonymous = -1 - secrets.randbits(62)
    calls = [call for dossier in dossiers for call in dossier.calls]
    _restamp(session, {call.stratum_id for call in calls})
    for call in calls:
        if call.outcome in MISSES:
            call.lesion_id = call.study_id = None
            call.patient, call.at = anonymous, call.at // DAY * DAY + DAY - 1
        else:
            session.delete(call)
    identifier = session.get_one(Patient, patient_id).identifier or ""
    references = [Reference("", identifier, None), *(dossier.reference for dossier in dossiers)]
    own = ("", identifier)
    theirs = [j.id for j in homeless_jars(session, references) if j.patient_identifier in own]
    session.execute(delete(Jar).where(Jar.id.in_(theirs)))
    session.flush()


def captures_with_evidence() -> Select[int]:
    """The ids of the captures that show a lesion which has pathology, or may yet get it.

    That is every lesion but those recorded as not resected, whatever its call: were captures kept
    by their call, the present weights would choose the test for the next.
    """
    has_jars = select(Jar.id).where(Jar.study_id == LesionRecord.study_id).exists()
    left = select(LesionRecord.lesion_id).where(LesionRecord.done == Done.NOT_RESECTED, ~has_jars)
    return (
        select(Frame.capture_id)
        .join(Finding)
        .where(~Finding.rejected, or_(Finding.lesion_id.is_(None), Finding.lesion_id.not_in(left)))
    )


def histologies(session: Session) -> dict[int, Histology]:
    """Each lesion's own settled result, by lesion id.

    A jar of several polyps that is neoplastic says so of none in particular, and is left out.
    """
    found: dict[int, Histology] = {}
    patients = select(Study.patient_id).join(Jar).where(Jar.settled).distinct()
    for batch in batches(session.scalars(patients)):
        for dossier in load_dossiers(session, batch).values():
            survivors = dossier.survivors()
            for number, facts in dossier.facts().items():
                pooled = any(
                    not jar.settled or {survivors[i] for i in jar.lesion_ids} != {number}
                    for jar in facts.threats
                )
                if facts.histology and facts.histology is not Histology.INADEQUATE and not pooled:
                    found[dossier.records[number].lesion_id] = facts.histology
    return found


def _outcome(call: Call, dossier: Dossier, facts: Facts, largest_mm: float) -> Outcome:
    record = dossier.records[call.number]
    sound = call.holds and not (dossier.unidentified or dossier.exclusions)
    # A cancer that the laboratory reports may come before or after this examination's own rows.
    # So that the order doesn't matter, it takes right calls away and never spares a miss.
    counts = sound and not dossier.after_cancer
    counts = counts and is_small_rectosigmoid(facts.site, facts.size_mm, largest_mm)
    usable = facts.histology not in (None, Histology.INADEQUATE)
    threats = facts.threats
    proven = any(jar.settled for jar in threats)

    if call.neoplastic:
        if not (counts and usable) or (threats and not proven):
            return Outcome.NONE
        # Or a person who knows the result could edit it into a right call.
        call.frozen = True
        return Outcome.CAUGHT if proven else Outcome.FALSE_ALARM

    if not call.frozen and sound and is_small_rectosigmoid(record.site, record.size_mm, largest_mm):
        call.frozen = True
    # Where site and size come only with the pathology, an unmatched miss must still count.
    by_row = sound and any(
        is_small_rectosigmoid(record.site or jar.site, record.size_mm or jar.size_mm, largest_mm)
        for jar in facts.jars
    )
    if threats:
        if call.frozen or call.outcome in MISSES or by_row or counts:
            return Outcome.MISS if proven else Outcome.UNSETTLED
        return Outcome.NONE
    if facts.histology:
        return Outcome.NONE if not counts else Outcome.RIGHT if usable else Outcome.INADEQUATE
    if call.frozen and record.views:
        return Outcome.NOT_RESECTED if record.done is Done.NOT_RESECTED else Outcome.AWAITED
    return Outcome.NONE


def _strata(called: Sequence[tuple[LesionRecord, Lesion]]) -> list[Stratum]:
    return sorted({lesion.stratum for _, lesion in called if lesion.stratum})


def _stratum_id(session: Session, stratum: Stratum) -> int:
    if known := session.scalar(select(StratumRow.id).filter_by(**stratum._asdict())):
        return known
    new = insert(StratumRow).values(**stratum._asdict(), stamp=secrets.token_hex(8))
    return session.execute(new.returning(StratumRow.id)).scalar_one()


def _restamp(session: Session, stratum_ids: Collection[int]) -> None:
    if stratum_ids:
        strata = update(StratumRow).where(StratumRow.id.in_(stratum_ids))
        session.execute(strata.values(stamp=secrets.token_hex(8)))
