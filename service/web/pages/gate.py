"""The gates, and the cases behind them."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from starlette.responses import Response

from service.clinical.figures import SODA_SENSITIVITY, SODA_SPECIFICITY
from service.clinical.gate import MISSES, Outcome
from service.store.cases import CaseSummary
from service.store.database import Store
from service.web.api import gate
from service.web.guard import AppStore, Reader, User
from service.web.parameters import Id, Page, Paging
from service.web.rendering import render
from service.web.views.plot import plot

router = APIRouter()

_LISTS = {
    "misses": gate.Cases(outcome=list(MISSES)),
    "awaiting": gate.Cases(outcome=[Outcome.AWAITED]),
    "overdue": gate.Cases(overdue=True),
}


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
        rules=store.settings.gate,
        soda=(SODA_SENSITIVITY, SODA_SPECIFICITY),
        samples={
            kind: _cases(store, user, shown.id, kind, Paging(limit=8))
            for kind in ("misses", "awaiting")
        },
    )


@router.get("/gate/{stratum_id}/{kind}")
def cases(
    request: Request,
    store: AppStore,
    user: Reader,
    stratum_id: Id,
    kind: Literal["misses", "awaiting", "overdue", "recall"],
    paging: Annotated[Paging, Query()],
) -> Response:
    page = (
        _cases(store, user, stratum_id, kind, paging)
        if kind in _LISTS
        else gate.list_recalls(store, user, stratum_id, paging)
    )
    return render(request, "cases.html", stratum_id=stratum_id, kind=kind, page=page, paging=paging)


def _cases(
    store: Store, user: User, stratum_id: int, kind: str, paging: Paging
) -> Page[CaseSummary]:
    return gate.list_cases(store, user, stratum_id, _LISTS[kind].model_copy(update=dict(paging)))
