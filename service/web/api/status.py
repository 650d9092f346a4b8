"""Queues, workers, destinations and disk."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from service.store.health import (
    DestinationHealth,
    DiskHealth,
    QueueHealth,
    WorkerHealth,
    read_health,
)
from service.web.guard import AppStore, Reader

router = APIRouter(tags=["Status"])


class StatusView(BaseModel, from_attributes=True):
    ready: bool
    problems: list[str] = Field(description="Why a capture sent now would get no report.")
    queues: list[QueueHealth]
    workers: list[WorkerHealth]
    destinations: list[DestinationHealth]
    disk: DiskHealth
    weights: str | None


@router.get("/status")
def get_status(store: AppStore, _: Reader) -> StatusView:
    return StatusView.model_validate(read_health(store))
