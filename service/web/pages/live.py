"""The live view. Its page holds no patient: live.js keeps asking for the panel that does."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.responses import Response

from service.web.api import studies
from service.web.guard import AppStore, Reader
from service.web.parameters import Id, Text
from service.web.rendering import render
from service.web.views.focus import focus_on

router = APIRouter(prefix="/live")


@router.get("")
def live_view(request: Request, store: AppStore, user: Reader, room: Text = "") -> Response:
    if room.strip():
        return render(request, "live.html", room=room.strip())
    return render(request, "rooms.html", rooms=studies.list_rooms(store, user))


@router.get("/panel")
async def panel(
    request: Request,
    store: AppStore,
    user: Reader,
    room: Text,
    lesion: Annotated[list[Id], Query(default_factory=list)],
    after: Text = "",
    newest: Id = 0,
    frame: Id = 0,
) -> Response:
    view = await studies.get_room(store, user, room, after)
    findings = view.procedure and view.procedure.findings
    focus = focus_on(findings, newest, frame, lesion) if findings else None
    page = render(request, "live_panel.html", view=view, findings=findings, focus=focus)
    page.headers["X-Stamp"] = view.stamp
    return page
