"""The diagnose-and-leave gates, their evidence, and the site's switch."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field
from starlette.responses import Response

from service.actions import gate
from service.clinical.gate import Outcome, Point
from service.store.cases import CaseSummary, FlaggedLesion
from service.web.api.downloads import CSV, csv_download
from service.web.guard import Administrator, AppStore, Clinician, Reader
from service.web.parameters import Id, Page, Paging
from service.web.views.gate import CaseRow, GateView, case_rows, gate_view

router = APIRouter(prefix="/gate", tags=["Gate"])


class Cases(Paging):
    outcome: list[Outcome] = Field([], max_length=20, description="Only these. All by default.")
    overdue: bool = Field(False, description="Only those that the gate no longer waits for.")


@router.get("")
def get_gate(store: AppStore, _: Reader) -> GateView:
    return gate_view(store)


@router.post("/enable", status_code=204)
def enable(store: AppStore, user: Administrator) -> None:
    """Offer diagnose-and-leave wherever a gate is open. It opens none."""
    gate.enable(store, user.name)


@router.post("/suspend", status_code=204)
def suspend(store: AppStore, user: Clinician) -> None:
    gate.suspend(store, user.name)


@router.get("/strata/{stratum_id}/history")
def history(store: AppStore, _: Reader, stratum_id: Id) -> list[Point]:
    """The evidence as it grew, in at most 400 points."""
    return gate.history(store, stratum_id)


@router.get("/strata/{stratum_id}/cases")
def list_cases(
    store: AppStore, user: Reader, stratum_id: Id, query: Annotated[Cases, Query()]
) -> Page[CaseSummary]:
    """The lesions behind a gate, the newest first."""
    user.saw(store, "Saw the gate's cases.")
    outcomes = query.outcome or gate.EVIDENCE
    found = gate.cases(
        store, stratum_id, outcomes, query.offset, query.limit + 1, overdue=query.overdue
    )
    return Page[CaseSummary].of(query, found)


@router.get("/strata/{stratum_id}/recall")
def list_recalls(
    store: AppStore, user: Reader, stratum_id: Id, paging: Annotated[Paging, Query()]
) -> Page[FlaggedLesion]:
    """For a gate that has closed again: the lesions flagged since its evidence began to fail."""
    user.saw(store, "Saw the gate's cases.")
    _, flagged = gate.to_recall(store, stratum_id)
    return Page[FlaggedLesion].of(paging, flagged[paging.offset :])


@router.get("/cases.csv", response_class=Response, responses=CSV)
def export_cases(store: AppStore, user: Reader) -> Response:
    """Every lesion behind every gate."""
    user.saw(store, "Exported the gate's cases.")
    return csv_download("gate", CaseRow, case_rows(store))
