"""The pages. Each shows what an API route answers, so both have one access rule and one log."""

from fastapi import APIRouter

from service.web.pages import gate, live, logins, pathology, review

router = APIRouter(include_in_schema=False)
for _subject in (logins, review, live, gate, pathology):
    router.include_router(_subject.router)
