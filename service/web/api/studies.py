"""Studies, patients and procedure rooms."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from service.actions import holds, studies
from service.actions.edits import Ids, StudyEdit
from service.actions.lesions import edit_study
from service.web.guard import AppStore, Clinician, Reader
from service.web.parameters import Id, Text
from service.web.views import live, worklist
from service.web.views.study import StudyView, study_view

router = APIRouter(tags=["Studies"])


class Edits(BaseModel):
    version: Id = Field(description="The study's, as you read it. If it has moved on, you get 409.")
    edits: list[StudyEdit] = Field(min_length=1, max_length=500)


class Saved(BaseModel):
    version: int


class Settlement(BaseModel):
    decision: Literal["withdraw", "keep", "reassign"] = Field(
        description="`withdraw` the captures, `keep` them as the study's patient's, or `reassign` "
        "the study to the patient that the first of them names."
    )
    captures: Ids


@router.get("/studies")
def list_studies(
    store: AppStore, user: Reader, search: Annotated[worklist.Search, Query()]
) -> worklist.Worklist:
    """The worklist, the latest examination first."""
    user.saw(store, "Searched the worklist." if search.q else "Saw the worklist.")
    with store.read() as session:
        return worklist.worklist(session, search)


@router.get("/studies/{study_id}")
def get_study(store: AppStore, user: Reader, study_id: Id) -> StudyView:
    view = study_view(store, study_id)
    user.saw(store, "Saw the study.", study_id)
    return view


@router.post("/studies/{study_id}/edits")
def edit(store: AppStore, user: Clinician, study_id: Id, body: Edits) -> Saved:
    """Apply all of the edits, in order, or none. They make one new revision."""
    return Saved(version=edit_study(store, study_id, body.edits, user.name, body.version))


@router.post("/studies/{study_id}/end", status_code=204)
def end_procedure(store: AppStore, user: Clinician, study_id: Id) -> None:
    """Send the report now, and blank the live view."""
    studies.end_procedure(store, study_id, user.name)


@router.post("/studies/{study_id}/retry", status_code=204)
def retry(store: AppStore, user: Clinician, study_id: Id) -> None:
    """Try failed captures, the report and refused deliveries again."""
    studies.retry(store, study_id, user.name)


@router.post("/studies/{study_id}/settle", status_code=204)
def settle(store: AppStore, user: Clinician, study_id: Id, body: Settlement) -> None:
    """Decide about held captures, or withdraw others that don't belong or can't be read."""
    if body.decision == "reassign":
        holds.reassign_study(store, study_id, body.captures[0], user.name)
    elif body.decision == "keep":
        holds.keep_captures(store, study_id, body.captures, user.name)
    else:
        holds.withdraw_captures(store, study_id, body.captures, user.name)


@router.get("/patients/{patient_id}")
def get_patient(store: AppStore, user: Reader, patient_id: Id) -> worklist.PatientView:
    with store.read() as session:
        view = worklist.patient_view(session, patient_id)
    user.saw(store, "Saw the examinations of the study's patient.", view.studies[0].id)
    return view


@router.get("/rooms", tags=["Live"])
def list_rooms(store: AppStore, _: Reader) -> list[live.Room]:
    """The live senders, and the senders and stations of the last 500 studies."""
    return live.known_rooms(store)


@router.get("/live", tags=["Live"])
async def get_room(store: AppStore, user: Reader, room: Text, after: Text = "") -> live.RoomView:
    """A room's procedure. With `after`, it waits up to two seconds for a change."""
    view = await live.next_view(store, room, after)
    if view.procedure:
        await run_in_threadpool(user.saw, store, "Saw the study live.", view.procedure.study_id)
    return view
