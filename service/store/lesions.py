"""Make lesions and load their records."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.store.tables.evidence import LesionRecord
from service.store.tables.findings import Lesion
from service.store.tables.studies import Study


def new_lesions(session: Session, study: Study, count: int) -> list[LesionRecord]:
    """Add lesions to a locked study, under numbers that it has never used."""
    last = max((lesion.number for lesion in study.lesions), default=0)
    lesions = [Lesion(number=last + 1 + step) for step in range(count)]
    study.lesions.extend(lesions)
    session.flush()
    records = [LesionRecord(lesion_id=n.id, study_id=study.id, number=n.number) for n in lesions]
    session.add_all(records)
    session.flush()
    return records


def lesion_records(session: Session, study: Study) -> dict[int, LesionRecord]:
    """By lesion number."""
    records = select(LesionRecord).where(LesionRecord.study_id == study.id)
    return {record.number: record for record in session.scalars(records)}
