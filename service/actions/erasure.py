"""Erase one patient from the database and the spool. Their misses stand, anonymously."""

import re
from collections.abc import Collection
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from service.errors import NotFoundError, UserError
from service.store import files, holds, pairing, pulls, reports, studies
from service.store.database import Store
from service.store.evidence import forget_patient
from service.store.tables.evidence import Jar
from service.store.tables.findings import Frame
from service.store.tables.reports import Report, Result
from service.store.tables.studies import Capture, CaptureStatus, Edit, Patient, Rejection, Study
from service.store.tables.work import SiteValue

_HEADER_BYTES = 1 << 20
_NOBODY = dict.fromkeys(("patient_name", "patient_id", "issuer", "sex"), "") | {"birth_date": None}


@dataclass(frozen=True)
class Erased:
    studies: int
    files: int


def find_patient(store: Store, identifier: str, issuer: str | None = None) -> Patient | None:
    """With their studies loaded. None if only pathology rows have this ID."""
    identifier = identifier.strip()
    with store.read() as session:
        known = session.scalars(select(Patient).filter_by(identifier=identifier)).all()
        found = [patient for patient in known if issuer in (None, patient.issuer)]
        if len(found) > 1:
            issuers = ", ".join(repr(patient.issuer) for patient in found)
            raise UserError(f"Patients of several issuers have this ID: {issuers}. Add --issuer.")
        if found:
            session.refresh(found[0], ["studies"])
            return found[0]
        rows = select(Jar.id).filter_by(patient_identifier=identifier).limit(1)
        if identifier and not known and session.scalar(rows):
            return None
    raise NotFoundError(f"No patient has the ID {identifier!r}. Nothing was erased.")


def erase_patient(store: Store, patient_id: int, who: str) -> Erased:
    pairing.check_paired(store)
    with store.read() as session:
        patient = session.get(Patient, patient_id)
        if patient is None:
            raise NotFoundError("This patient has been erased already.")
        misfiled = _reports_in_others_studies(session, patient)

    with store.write() as session:
        own = dict(
            session.execute(select(Study.id, Study.uid).filter_by(patient_id=patient_id)).all()
        )
        going = Capture.study_id.in_(own) | (Capture.patient_id == patient_id)
        twins = select(Capture.study_id).where(Capture.uid.in_(select(Capture.uid).where(going)))
        touched = {*own, *session.scalars(twins), *(report.study_id for report in misfiled)}
        others = [study for study in studies.lock_studies(session, touched) if study.id not in own]
        _refuse_if_shared(session, own, patient_id)

        names = [
            *session.scalars(select(Capture.path).where(going)),
            *session.scalars(select(Frame.explanation).join(Capture).where(going)),
            *session.scalars(select(Result.path).join(Report).where(Report.study_id.in_(own))),
            *chain.from_iterable(_anonymise(session, report.id) for report in misfiled),
        ]
        forget_patient(session, patient_id)
        session.execute(delete(Patient).filter_by(id=patient_id))
        session.execute(delete(Rejection).where(Rejection.study_uid.in_(own.values())))
        marks = [pulls.awaited(uid) for uid in own.values()]
        session.execute(delete(SiteValue).where(SiteValue.name.in_(marks)))
        _forget_identifier(session, patient.identifier)
        for study in others:
            holds.review(session, study)
        session.add(Edit(who=who, what=f"Erased a patient, with {len(own)} studies."))

    spooled = [name for name in names if name]
    store.spool.remove(*spooled)
    strays = _remove_strays(store, own.values())
    _scrub(store)
    return Erased(len(own), len(spooled) + strays)


def erase_pathology(store: Store, identifier: str, who: str) -> None:
    """For a patient of whom only the laboratory has told us."""
    with store.write() as session:
        _forget_identifier(session, identifier.strip())
        session.add(Edit(who=who, what="Erased a patient's pathology rows."))
    _scrub(store)


def _refuse_if_shared(session: Session, study_ids: Collection[int], patient_id: int) -> None:
    anothers = select(Study.uid).join(Capture).where(Study.id.in_(study_ids))
    held = (Capture.patient_id != patient_id) & (Capture.status == CaptureStatus.HELD)
    if uid := session.scalar(anothers.where(held).limit(1)):
        raise UserError(
            f"Study {uid} is held with another patient's capture, so nothing was erased. "
            "Settle it first, on its page or with `colosight study`."
        )


def _reports_in_others_studies(session: Session, patient: Patient) -> list[Report]:
    """Revisions from before a person reassigned their study to someone else."""
    identity = Report.wording["identity"]
    earlier = select(Report).join(Study).where(Study.version > 0, Study.patient_id != patient.id)
    named = earlier.where(
        identity["patient_id"].as_string() == patient.identifier,
        identity["issuer"].as_string() == patient.issuer,
    )
    return list(session.scalars(named)) if patient.identifier else []


def _anonymise(session: Session, report_id: int) -> list[str | None]:
    """The row stays, so that its revision number isn't given out again."""
    report = session.get_one(Report, report_id)
    report.wording = report.wording | {"identity": report.wording["identity"] | _NOBODY}
    reports.supersede(session, report.study_id, up_to=report.revision)
    names = [result.path for result in report.results]
    session.execute(update(Result).filter_by(report_id=report_id).values(path=None))
    return names


def _forget_identifier(session: Session, identifier: str | None) -> None:
    """Pathology rows name no issuer, so they stay while another patient has the same ID."""
    if identifier and not session.scalar(select(Patient.id).filter_by(identifier=identifier)):
        theirs = Jar.patient_identifier == identifier
        session.execute(delete(Jar).where(theirs, Jar.study_id.is_(None)))
        # Left blank, a row would settle on the patient that its study was reassigned to.
        session.execute(update(Jar).where(theirs).values(patient_identifier="(erased)"))


def _remove_strays(store: Store, study_uids: Collection[str]) -> int:
    """Files of these studies that a crash left, and that the sweep hasn't reached."""
    unnamed = (path for shard in files.SHARDS for path in files.unnamed(store, shard))
    count = 0
    for path in chain(store.spool.incoming.iterdir(), unnamed):
        with suppress(FileNotFoundError, IsADirectoryError), path.open("rb") as file:
            start = file.read(_HEADER_BYTES)
            if any(_holds_uid(start, uid) for uid in study_uids):
                path.unlink()
                count += 1
    return count


def _holds_uid(data: bytes, uid: str) -> bool:
    return bool(re.search(rb"%s(?![\d.])" % re.escape(uid.encode()), data))


def _scrub(store: Store) -> None:
    """Deleted rows linger in free space, in the write-ahead log and in planner statistics."""
    if store.settings.database_url:
        with store.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM (ANALYZE)")
        return
    with closing(store.engine.raw_connection()) as raw:
        cursor = raw.cursor()
        # `secure_delete` misses the copies that an index leaves when it splits a page.
        cursor.execute("VACUUM")
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        if (row := cursor.fetchone()) and row[0]:
            raise UserError(
                "The patient is erased, but a long read, such as a backup, kept the database's log "
                "from being emptied. Restart `colosight serve` once that has ended."
            )
