"""Turn templates into pages, and failures into a page or JSON, whichever was asked for."""

import logging
import secrets
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from service import logs
from service.clinical.terms import Done, Exclusion, Histology, Site
from service.report.content import DEMONSTRATION, reading_name
from service.store.tables.findings import Mark

log = logging.getLogger(__name__)


def _day(value: date) -> str:
    return f"{value.day} {value:%b %Y}"


def _clock(value: datetime) -> str:
    """Our own times are UTC, and are shown in the server's zone. A header's have no zone."""
    return f"{value.astimezone() if value.tzinfo else value:%H:%M}"


def _moment(value: datetime) -> str:
    return f"{_day(value.astimezone() if value.tzinfo else value)}, {_clock(value)}"


def _counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def _duration(seconds: float) -> str:
    units = ((86_400, "day"), (3600, "hour"), (60, "minute"))
    size, unit = next((each for each in units if seconds >= 2 * each[0]), (1, "second"))
    return _counted(int(seconds / size), unit)


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


templates = Environment(
    loader=PackageLoader("service.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters.update(
    day=_day,
    clock=_clock,
    moment=_moment,
    counted=_counted,
    duration=_duration,
    sentence=_sentence,
    person_name=reading_name,
)
templates.globals.update(
    DEMONSTRATION=DEMONSTRATION,
    Done=Done,
    Exclusion=Exclusion,
    Histology=Histology,
    Mark=Mark,
    Site=Site,
)


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    if "csrf" not in request.session:
        request.session["csrf"] = secrets.token_urlsafe(32)
    page = templates.get_template(template).render(
        url=request.url,
        user=getattr(request.state, "user", None),
        csrf=request.session["csrf"],
        **values,
    )
    return HTMLResponse(page, status)


def wants_page(request: Request) -> bool:
    api = request.scope["path"].startswith("/api/")
    return "text/html" in request.headers.get("Accept", "") and not api


def problem(
    request: Request, status: int, message: str, headers: Mapping[str, str] | None = None
) -> Response:
    if wants_page(request):
        page = render(request, "problem.html", status, message=message)
        page.headers.update(headers or {})
        return page
    return JSONResponse({"detail": message}, status, headers)


def database_away(request: Request, error: Exception) -> Response:
    log.error("A request couldn't reach the database: %s", logs.cause(error))
    return problem(request, 503, "The database is unavailable. Try again.", {"Retry-After": "5"})
