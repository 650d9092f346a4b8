"""Pictures of frames and findings. Outlines are not burned in: the pages draw them."""

from typing import Annotated, Any

import cv2
from fastapi import APIRouter, Query
from starlette.responses import Response

from models.findings import Box, Rgb, UnreadableError
from service.actions.studies import explain
from service.errors import NotFoundError
from service.media.stored import open_frame
from service.report import marks
from service.store.database import Store
from service.store.tables.findings import Finding, Frame
from service.store.tables.studies import Capture
from service.web.guard import AppStore, Reader, User
from service.web.parameters import Id

router = APIRouter(tags=["Pictures"], default_response_class=Response)

Side = Annotated[int, Query(ge=32, le=2048, description="The most pixels each way.")]
_SAW = "Saw the study's pictures."
_JPEG: dict[int | str, dict[str, Any]] = {200: {"content": {"image/jpeg": {}}}}


@router.get("/frames/{frame_id}/picture", responses=_JPEG)
def frame_picture(
    store: AppStore, user: Reader, frame_id: Id, side: Side = 1080, heat_map: bool = False
) -> Response:
    """The field of view with nothing drawn on it, or under CRCNet's heat map."""
    frame = _frame(store, user, frame_id)
    if heat_map and not frame.heat_map:
        raise NotFoundError("This frame has no heat map. Only white-light frames have one.")
    field = frame.field_of_view
    pixels = _cut(
        store, frame.capture_id, frame.number, field, min(side, max(field.width, field.height))
    )
    return _jpeg(marks.heat_map(pixels, frame.heat_map or ()) if heat_map else pixels)


@router.get("/findings/{finding_id}/picture", responses=_JPEG)
def finding_picture(store: AppStore, user: Reader, finding_id: Id, side: Side = 320) -> Response:
    """A square close-up."""
    with store.read() as session:
        finding = session.get(Finding, finding_id)
    if finding is None:
        raise NotFoundError(f"There is no finding {finding_id}.")
    frame = _frame(store, user, finding.frame_id)
    (x, y, width, height), field = finding.box, frame.field_of_view
    reach = min(max(width, height, 64) * 3 // 2, field.width, field.height)
    left = min(max(x + (width - reach) // 2, field.x), field.x + field.width - reach)
    top = min(max(y + (height - reach) // 2, field.y), field.y + field.height - reach)
    return _jpeg(_cut(store, frame.capture_id, frame.number, Box(left, top, reach, reach), side))


@router.get("/captures/{capture_id}/picture", responses=_JPEG)
def capture_picture(store: AppStore, user: Reader, capture_id: Id, side: Side = 1080) -> Response:
    """A capture's whole first frame. Its text panel helps to tell whose a held capture is."""
    with store.read() as session:
        capture = session.get(Capture, capture_id)
    if capture is None:
        raise NotFoundError(f"There is no capture {capture_id}.")
    user.saw(store, _SAW, capture.study_id)
    return _jpeg(_cut(store, capture_id, 1, Box(0, 0, capture.width, capture.height), side))


@router.get(
    "/frames/{frame_id}/explanation",
    responses={200: {"content": {"image/png": {}}}, 202: {"description": "Ask again in a second."}},
)
def explanation(store: AppStore, user: Reader, frame_id: Id) -> Response:
    """Guided Grad-CAM. The first request has it drawn, which takes some seconds."""
    _frame(store, user, frame_id)
    if picture := explain(store, frame_id):
        return Response(picture, media_type="image/png")
    return Response(status_code=202, headers={"Retry-After": "1"})


def _frame(store: Store, user: User, frame_id: int) -> Frame:
    with store.read() as session:
        frame = session.get(Frame, frame_id)
        if frame is None:
            raise NotFoundError(f"There is no frame {frame_id}.")
        study_id = frame.capture.study_id
    user.saw(store, _SAW, study_id)
    return frame


def _cut(store: Store, capture_id: int, number: int, region: Box, side: int) -> Rgb:
    try:
        picture = open_frame(store, capture_id, number)
        return marks.fitted(picture, region, side, side).pixels
    except UnreadableError as error:
        raise NotFoundError(f"{error}.") from error


def _jpeg(pixels: Rgb) -> Response:
    blue_first = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    _, encoded = cv2.imencode(".jpg", blue_first, [cv2.IMWRITE_JPEG_QUALITY, 92])
    return Response(encoded.tobytes(), media_type="image/jpeg")
