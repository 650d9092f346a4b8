"""Log in and out, and choose a password. These forms work without JavaScript."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request
from pydantic import BaseModel, Field
from starlette.responses import RedirectResponse, Response

from service.actions import accounts, logins
from service.errors import NotFoundError, UserError
from service.web.guard import AppStore, Reader, client_address
from service.web.parameters import Text
from service.web.rendering import render

router = APIRouter(max_body_size=64 * 1024)


class Typed(BaseModel):
    name: Text = ""
    password: str = Field("", repr=False)
    again: str = Field("", repr=False)
    old: str = Field("", repr=False)

    def new_password(self) -> str:
        if self.password != self.again:
            raise UserError("The two passwords differ. Type them again.")
        return self.password


@router.get("/login")
def login_form(request: Request, store: AppStore) -> Response:
    with store.read() as session:
        empty = not accounts.has_accounts(session)
    return render(request, "login.html", name="", error=None, empty=empty)


@router.post("/login")
def log_in(
    request: Request, store: AppStore, typed: Annotated[Typed, Form()], then: str = "/"
) -> Response:
    try:
        login = logins.log_in(store, typed.name, typed.password, client_address(request))
    except UserError as error:
        status = _status(error)
        return render(request, "login.html", status, name=typed.name, error=error, empty=False)
    return _enter(request, login, then)


@router.post("/logout")
def log_out(request: Request, store: AppStore, user: Reader) -> Response:
    logins.log_out(store, request.session.get("login", ""), user.name, user.address)
    request.session.clear()
    return RedirectResponse("/login", 303)


@router.get("/welcome/{key}")
def welcome_form(request: Request, store: AppStore, key: str) -> Response:
    holder = logins.link_holder(store, key)
    return render(request, "welcome.html", holder=holder, name="", error=None)


@router.post("/welcome/{key}")
def welcome(
    request: Request, store: AppStore, key: str, typed: Annotated[Typed, Form()], then: str = "/"
) -> Response:
    address = client_address(request)
    try:
        login = logins.use_link(store, key, typed.name, typed.new_password(), address)
    except NotFoundError:
        raise
    except UserError as error:
        holder = logins.link_holder(store, key)
        return render(request, "welcome.html", 400, holder=holder, name=typed.name, error=error)
    return _enter(request, login, then)


@router.get("/password")
def password_form(request: Request, _: Reader) -> Response:
    return render(request, "password.html", error=None)


@router.post("/password")
def change_password(
    request: Request, store: AppStore, user: Reader, typed: Annotated[Typed, Form()]
) -> Response:
    try:
        new = typed.new_password()
        login = logins.change_password(store, user.name, typed.old, new, user.address)
    except UserError as error:
        return render(request, "password.html", _status(error), error=error)
    return _enter(request, login, "/")


def _status(error: UserError) -> int:
    return 429 if isinstance(error, logins.TooManyAttemptsError) else 400


def _enter(request: Request, login: str, then: str) -> Response:
    request.session.clear()
    request.session["login"] = login
    # A browser reads //host and /\host as another site.
    ours = re.fullmatch(r"/(?![/\\])[^\x00-\x1f]*", then)
    return RedirectResponse(then if ours else "/", 303)
