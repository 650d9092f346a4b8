"""The gates, the cases behind them, and the laboratory's results."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, UploadFile
from starlette.responses import Response

from service.actions.pathology import RowStatus
from service.clinical.gate import MISSES, Outcome
from service.errors import UserError
from service.store.studies import find_study
from service.web.api import gate, pathology
from service.web.guard import AppStore, Clinician, Reader
from service.web.parameters import Id, Paging, Text
from service.web.rendering import render
from service.web.views.jars import examination
from service.web.views.plot import plot

router = APIRouter()

_LISTS = {"misses": list(MISSES), "awaiting": [Outcome.AWAITED]}
_GRAVEST_FIRST = [RowStatus.REFUSED, RowStatus.WAITING, RowStatus.SKIPPED, RowStatus.MATCHED]


@router.get("/gate")
def gates(request: Request, store: AppStore, user: Reader, stratum: Id = 0) -> Response:
    """Every gate in a line, and one of them in full."""
    view = gate.get_gate(store, user)
    shown = max(
        view.strata, key=lambda one: (one.id == stratum, one.current, one.patients), default=None
    )
    if shown is None:
        return render(request, "gate.html", view=view, stratum=None)
    history = gate.history(store, user, shown.id)
    return render(
        request,
        "gate.html",
        view=view,
        stratum=shown,
        plot=plot(history, shown.evidence_needed, shown.patients_needed),
        recall=gate.list_recalls(store, user, shown.id, Paging(limit=1)).items,
        npv_needed=store.settings.gate.npv,
        samples={
            name: gate.list_cases(store, user, shown.id, gate.Cases(outcome=outcomes, limit=8))
            for name, outcomes in _LISTS.items()
        },
    )


@router.get("/gate/{stratum_id}/{kind}")
def cases(
    request: Request,
    store: AppStore,
    user: Reader,
    stratum_id: Id,
    kind: Literal["misses", "awaiting", "recall"],
    paging: Annotated[Paging, Query()],
) -> Response:
    page = (
        gate.list_cases(store, user, stratum_id, gate.Cases(outcome=_LISTS[kind], **dict(paging)))
        if kind in _LISTS
        else gate.list_recalls(store, user, stratum_id, paging)
    )
    return render(request, "cases.html", stratum_id=stratum_id, kind=kind, page=page, paging=paging)


@router.get("/pathology")
def jars(
    request: Request, store: AppStore, user: Reader, offset: Id = 0, jar: Id = 0, study: Text = ""
) -> Response:
    """With `jar` and `study`, that jar is shown beside the examination that a person named."""
    paging, error = Paging(offset=offset, limit=10), None
    page = pathology.list_jars(store, user, paging)
    for waiting in (each for each in page.items if each.jar.id == jar):
        try:
            with store.read() as session:
                waiting.examination = examination(session, find_study(session, study))
            user.saw(store, "Saw the study beside a jar.", waiting.examination.study_id)
        except UserError as problem:
            error = problem
    return render(request, "pathology.html", page=page, paging=paging, sought=jar, error=error)


@router.post("/pathology/imports", max_body_size=pathology.LARGEST_UPLOAD)
def upload(
    request: Request,
    store: AppStore,
    user: Clinician,
    file: UploadFile,
    options: Annotated[pathology.Options, Query()],
) -> Response:
    result = pathology.import_file(store, user, file, options)
    rows = sorted(result.rows, key=lambda row: _GRAVEST_FIRST.index(row.status))[:500]
    return render(request, "pathology_result.html", result=result, rows=rows)
