"""The worklist, a study, a patient, the service's status and the audit log."""

from collections import defaultdict
from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.responses import Response

from service.store.tables.base import now
from service.web.api import audit, status, studies
from service.web.guard import Administrator, AppStore, Reader
from service.web.parameters import Id
from service.web.rendering import render
from service.web.views.worklist import Search

router = APIRouter()


@router.get("/")
def worklist(
    request: Request, store: AppStore, user: Reader, search: Annotated[Search, Query()]
) -> Response:
    page = studies.list_studies(store, user, search)
    return render(request, "worklist.html", page=page, search=search, settings=store.settings)


@router.get("/studies/{study_id}")
def study(request: Request, store: AppStore, user: Reader, study_id: Id) -> Response:
    view = studies.get_study(store, user, study_id)
    frames = {frame.id: frame for frame in view.findings.frames}
    held = defaultdict(list)
    for capture in view.held:
        held[capture.issuer, capture.patient_id, capture.reason].append(capture)
    return render(
        request, "study.html", study=view, findings=view.findings, frames=frames, held=held.values()
    )


@router.get("/patients/{patient_id}")
def patient(request: Request, store: AppStore, user: Reader, patient_id: Id) -> Response:
    return render(request, "patient.html", view=studies.get_patient(store, user, patient_id))


@router.get("/status")
def service_status(request: Request, store: AppStore, user: Reader) -> Response:
    view = status.get_status(store, user)
    return render(request, "status.html", health=view, settings=store.settings, now=now())


@router.get("/audit")
def audit_log(
    request: Request,
    store: AppStore,
    user: Administrator,
    query: Annotated[audit.PagedLines, Query()],
) -> Response:
    return render(request, "audit.html", page=audit.audit_log(store, user, query), query=query)
