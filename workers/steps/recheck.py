"""Look at a stored revision again, just before each attempt to send it."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.report.wording import word
from service.store import reports, studies
from service.store.assessment import assess
from service.store.database import Store
from service.store.tables.reports import Report
from service.store.tables.studies import Study, StudyState


def still_stands(store: Store, report_id: int) -> bool:
    """Whether a report may be sent now. If not, it is taken off the queue and made anew."""
    with store.read() as session:
        stored = session.get(Report, report_id)
        if stored is None:
            return False
        if not stored.relies_on_gate and _is_current(session, stored.study, stored):
            return True
    with store.write() as session:
        study = studies.lock_study(session, stored.study_id)
        if _is_current(session, study, stored):
            study = studies.load_study(session, study.id)
            if word(study, assess(session, study, store.settings)).digest == stored.digest:
                return True
        reports.supersede(session, study.id, up_to=stored.revision)
        studies.request_report(session, study)
        return False


def _is_current(session: Session, study: Study, stored: Report) -> bool:
    """Every change to a study takes it out of the reported state until it has been looked at."""
    latest = select(Report.id).filter_by(study_id=study.id).order_by(Report.revision.desc())
    return study.state is StudyState.REPORTED and session.scalar(latest.limit(1)) == stored.id
