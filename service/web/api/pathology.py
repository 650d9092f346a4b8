"""Upload the laboratory's results, and settle the jars that wait."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, UploadFile
from pydantic import BaseModel, Field

from service.actions import jars, pathology
from service.clinical.terms import Histology
from service.pathology.rows import DateOrder
from service.pathology.sheets import MAX_BYTES
from service.web.guard import AppStore, Clinician, Reader
from service.web.parameters import Blankable, Id, Text
from service.web.views.jars import JarDetail, Waiting, WaitingJars, jar_view, jars_view

router = APIRouter(prefix="/pathology", tags=["Pathology"])

LARGEST_UPLOAD = MAX_BYTES + 64 * 1024


class Options(BaseModel):
    dry_run: bool = Field(False, description="Say what would happen, and store nothing.")
    dates: Blankable[DateOrder] = Field(None, description="Needed if the file's dates leave doubt.")


class Match(BaseModel):
    study_id: Id | None = Field(description="Null if it belongs to no examination that we have.")
    lesions: list[Id] = Field(max_length=1000, description="Empty if no capture shows its polyp.")
    rematch_reason: Text | None = Field(None, description="For an administrator to move a match.")


class Meaning(BaseModel):
    histology: Histology


@router.post("/imports", max_body_size=LARGEST_UPLOAD)
def import_file(
    store: AppStore, user: Clinician, file: UploadFile, options: Annotated[Options, Query()]
) -> pathology.ImportResult:
    """A CSV or Excel file. Importing it again changes nothing."""
    content, name = file.file.read(), file.filename or "The file"
    user.saw(store, "Uploaded a pathology file.")
    return pathology.import_pathology(store, content, name, user.name, **dict(options))


@router.get("/jars")
def list_jars(store: AppStore, user: Reader, query: Annotated[Waiting, Query()]) -> WaitingJars:
    """The jars that wait for a person or for their examination."""
    user.saw(store, "Saw the jars that wait.")
    return jars_view(store, query)


@router.get("/jars/{jar_id}")
def get_jar(store: AppStore, user: Reader, jar_id: Id, study: Text = "") -> JarDetail:
    """Any jar and its history. With `study`, an accession number or UID, beside that study."""
    view = jar_view(store, jar_id, study)
    user.saw(store, f"Saw jar {jar_id}.", view.examination.study_id if view.examination else None)
    return view


@router.post("/jars/{jar_id}/match", status_code=204)
def match_jar(store: AppStore, user: Clinician, jar_id: Id, body: Match) -> None:
    if body.rematch_reason and not user.is_administrator:
        raise HTTPException(403, "A re-match can remove a miss, so it needs an administrator.")
    jars.assign_jar(
        store, jar_id, body.study_id, body.lesions, user.name, rematch_reason=body.rematch_reason
    )


@router.post("/jars/{jar_id}/histology", status_code=204)
def correct_jar(store: AppStore, user: Clinician, jar_id: Id, body: Meaning) -> None:
    """Correct a result, or say what a text means that wasn't understood."""
    jars.correct_jar(store, jar_id, body.histology, user.name)
