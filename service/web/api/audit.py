"""Who saw and changed what."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field
from starlette.responses import Response

from service.store import audit
from service.web.api.downloads import CSV, csv_download
from service.web.guard import Administrator, AppStore
from service.web.parameters import Blankable, Id, Page, Paging, Text

router = APIRouter(tags=["Audit log"])


class Lines(BaseModel):
    who: Text = Field("", description="Only this user's lines.")
    study_id: Blankable[Id] = None


class PagedLines(Lines, Paging):
    pass


@router.get("/audit")
def audit_log(
    store: AppStore, user: Administrator, query: Annotated[PagedLines, Query()]
) -> Page[audit.Entry]:
    """The newest line first."""
    user.saw(store, "Saw the audit log.")
    entries = audit.entries(store, query.who, query.study_id, query.offset, query.limit + 1)
    return Page[audit.Entry].of(query, entries)


@router.get("/audit.csv", response_class=Response, responses=CSV)
def export_audit_log(
    store: AppStore, user: Administrator, query: Annotated[Lines, Query()]
) -> Response:
    user.saw(store, "Exported the audit log.")
    return csv_download("audit", audit.Entry, audit.entries(store, query.who, query.study_id))
