"""Health checks, which need no login and name no patient or peer, and Prometheus metrics."""

from fastapi import APIRouter
from starlette.responses import JSONResponse, Response

from service.store import metrics
from service.store.health import read_health
from service.web.guard import AppStore, Reader

router = APIRouter(include_in_schema=False)


@router.get("/health/live")
async def live() -> Response:
    """The process answers."""
    return JSONResponse({"live": True})


@router.get("/health/ready")
def ready(store: AppStore) -> Response:
    """A capture sent now would get its report."""
    problems = read_health(store).problems
    return JSONResponse({"ready": not problems, "problems": problems}, 503 if problems else 200)


@router.get("/metrics")
def exposition(store: AppStore, _: Reader) -> Response:
    return Response(metrics.exposition(store), media_type=metrics.CONTENT_TYPE)
