"""Upload the laboratory's results, and match their jars."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, UploadFile
from starlette.responses import Response

from service.actions.pathology import RowResult, RowStatus
from service.clinical.matching import NO_EXAMINATION
from service.errors import UserError
from service.pathology.storing import Change
from service.web.api import pathology
from service.web.guard import AppStore, Clinician, Reader
from service.web.parameters import Id, Text
from service.web.rendering import render
from service.web.views.jars import Waiting

router = APIRouter(prefix="/pathology")

_MOST_ROWS = 500


@router.get("")
def jars(
    request: Request, store: AppStore, user: Reader, offset: Id = 0, absent: bool = False
) -> Response:
    query = Waiting(offset=offset, limit=10, absent=absent)
    page = pathology.list_jars(store, user, query)
    return render(request, "pathology.html", page=page, query=query)


@router.get("/jars/{jar_id}")
def jar(request: Request, store: AppStore, user: Reader, jar_id: Id, study: Text = "") -> Response:
    try:
        view, error = pathology.get_jar(store, user, jar_id, study), None
    except UserError as unknown:
        view, error = pathology.get_jar(store, user, jar_id), unknown
    return render(request, "jar.html", view=view, error=error)


@router.post("/imports", max_body_size=pathology.LARGEST_UPLOAD)
def upload(
    request: Request,
    store: AppStore,
    user: Clinician,
    file: UploadFile,
    options: Annotated[pathology.Options, Query()],
) -> Response:
    """Once a file is imported, only its refused rows are news: the jars that wait stand below."""
    result = pathology.import_file(store, user, file, options)
    rows = [row for row in result.rows if result.dry_run or row.status is RowStatus.REFUSED]
    return render(
        request,
        "pathology_result.html",
        result=result,
        absent=sum(map(_is_absent, result.rows)),
        rows=sorted(rows, key=_urgency, reverse=True)[:_MOST_ROWS],
        listed=len(rows),
    )


def _is_absent(row: RowResult) -> bool:
    return (row.reason or "").endswith(NO_EXAMINATION)


def _urgency(row: RowResult) -> tuple[bool, ...]:
    return (
        row.status is RowStatus.REFUSED,
        row.change is Change.CORRECTED,
        not _is_absent(row),
        row.status is RowStatus.WAITING,
        row.status is RowStatus.SKIPPED,
    )
