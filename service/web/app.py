"""The application: its routes, its guards, and what each failure answers."""

from importlib.metadata import version
from pathlib import Path

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException
from starlette.middleware.sessions import SessionMiddleware
from starlette.responses import Response

from service.errors import ConflictError, NotFoundError, UserError
from service.store import site
from service.store.database import Store
from service.web import api, monitoring, pages, stow
from service.web.guard import HEADERS, Guard, check_csrf
from service.web.rendering import database_away, problem


def create_app(store: Store) -> FastAPI:
    settings = store.settings
    app = FastAPI(
        title="Colosight",
        summary="Colonoscopy decision support. Not a certified medical device.",
        version=version("colosight"),
        openapi_url=f"{api.PREFIX}/openapi.json",
        # Both of these load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        dependencies=[Depends(check_csrf)],
    )
    app.state.store, app.state.uploads = store, set()
    for router in (api.router, pages.router, stow.router, monitoring.router):
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for failure in (UserError, HTTPException, RequestValidationError, OperationalError, Exception):
        app.add_exception_handler(failure, _answer)

    with store.write() as session:
        key = site.secret(session, "session_key")
    app.add_middleware(Guard, store=store)
    app.add_middleware(
        SessionMiddleware,
        secret_key=key,
        # A browser shares cookies between the ports of a host, such as a demo's and a site's.
        session_cookie=f"colosight_{settings.http_port}",
        # The cookie ends with the browser, and the login that it names ends in the database.
        max_age=None,
        https_only=settings.tls.http or bool(settings.web.proxies),
    )
    return app


async def _answer(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return problem(request, error.status_code, error.detail, error.headers)
        case RequestValidationError():
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"][1:] or first["loc"]))
            return problem(request, 422, f"{field}: {first['msg']}.")
        case OperationalError():
            return database_away(request, error)
        case NotFoundError():
            return problem(request, 404, str(error))
        case ConflictError():
            return problem(request, 409, str(error))
        case UserError():
            return problem(request, 400, str(error))
    # This answer is made outside the guard, and the server logs the error after it.
    return problem(request, 500, "Colosight has failed at this. Its log has the cause.", HEADERS)
