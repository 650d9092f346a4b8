"""One study in full."""

from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import defer, selectinload

from service.actions.holds import HeldCapture, held_captures
from service.actions.jars import JarSummary, study_jars
from service.store.database import Store
from service.store.studies import load_study
from service.store.tables.reports import DeliveryState, Report
from service.store.tables.studies import Edit, Origin
from service.web.views.findings import Findings, findings_of
from service.web.views.worklist import StudyRow, study_rows


class DeliveryView(BaseModel, from_attributes=True):
    destination: str
    state: DeliveryState
    attempts: int
    finished_at: datetime | None
    error: str | None


class RevisionView(BaseModel, from_attributes=True):
    revision: int
    created_at: datetime
    leave_flags: list[int] = Field(description="The lesions flagged for diagnose-and-leave.")
    deliveries: list[DeliveryView]


class EditView(BaseModel, from_attributes=True):
    who: str
    at: datetime
    what: str


class StudyView(StudyRow):
    version: int = Field(description="Send it back with an edit.")
    description: str
    under_way: bool = Field(description="A live procedure that nobody has ended yet.")
    shadow: bool = Field(description="It gathers evidence, and nothing of it is sent.")
    findings: Findings
    held: list[HeldCapture]
    jars: list[JarSummary]
    revisions: list[RevisionView] = Field(description="The latest first.")
    edits: list[EditView] = Field(description="The latest first.")


def study_view(store: Store, study_id: int) -> StudyView:
    # Before the session opens: requests that each wait for a second connection can drain the pool.
    jars, held = [jar for jar, _ in study_jars(store, study_id)], held_captures(store, study_id)
    with store.read() as session:
        study = load_study(session, study_id)
        [row] = study_rows(session, [study_id])
        reports = session.scalars(
            select(Report)
            .filter_by(study_id=study_id)
            .order_by(Report.revision.desc())
            .options(defer(Report.wording), selectinload(Report.deliveries))
        ).all()
        edits = session.scalars(select(Edit).filter_by(study_id=study_id).order_by(Edit.id.desc()))
        return StudyView(
            **dict(row),
            version=study.version,
            description=study.description,
            under_way=study.origin is Origin.LIVE and not (study.ended_at or reports),
            shadow=study.shadow or store.settings.shadow,
            edits=[EditView.model_validate(edit) for edit in edits],
            revisions=[RevisionView.model_validate(report) for report in reports],
            findings=findings_of(session, study, store.settings),
            jars=jars,
            held=held,
        )
