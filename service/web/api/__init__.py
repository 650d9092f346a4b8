"""Version 1 of the JSON API. The pages read through these routes, and their buttons call them."""

from fastapi import APIRouter, Depends
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from service.web.api import audit, gate, pathology, pictures, status, studies

PREFIX = "/api/v1"


class Problem(BaseModel):
    detail: str


router = APIRouter(
    prefix=PREFIX,
    # This only puts the scheme in the OpenAPI document. The guard checks the token.
    dependencies=[Depends(HTTPBearer(auto_error=False, description="`colosight user token`"))],
    responses={
        "4XX": {
            "description": "The request was refused, and nothing has changed.",
            "content": {"application/json": {"schema": Problem.model_json_schema()}},
        }
    },
    max_body_size=1 << 20,
)
for _subject in (studies, pictures, gate, pathology, status, audit):
    router.include_router(_subject.router)
