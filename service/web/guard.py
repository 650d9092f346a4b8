"""Who is asking, and whether they may. A path is closed unless it is named here as open."""

import re
import secrets
from dataclasses import dataclass
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import Depends, HTTPException, Request
from sqlalchemy.exc import OperationalError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.addresses import is_loopback
from service.store import accounts, audit
from service.store.database import Store
from service.store.tables.accounts import Account, CredentialKind, Role
from service.web.access import is_proxy
from service.web.rendering import database_away, problem, wants_page

HEALTH = re.compile(r"/health/(live|ready)")
OPEN = re.compile(rf"{HEALTH.pattern}|/login|/welcome/[\w-]+|/static/[\w-]+\.\w+")

# No HSTS: it binds every port of a host, and would lock browsers out of a PACS beside us.
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; font-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class User:
    name: str
    role: Role
    by: Literal["login", "token", "proxy"]
    address: str

    @property
    def may_edit(self) -> bool:
        return self.role.covers(Role.CLINICIAN)

    @property
    def is_administrator(self) -> bool:
        return self.role.covers(Role.ADMINISTRATOR)

    def saw(self, store: Store, what: str, study_id: int | None = None) -> None:
        audit.record_access(store, self.name, self.address, what, study_id)


class Guard:
    """Turns strangers away before any body is read, and puts our headers on every answer."""

    def __init__(self, app: ASGIApp, store: Store) -> None:
        self.app, self.store = app, store

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                static = scope["path"].startswith("/static/")
                headers["Cache-Control"] = "no-cache" if static else "no-store"
            await send(message)

        try:
            refusal = await self._refusal(Request(scope))
        except OperationalError as error:
            refusal = database_away(Request(scope), error)
        await (refusal or self.app)(scope, receive, send_with_headers)

    async def _refusal(self, request: Request) -> Response | None:
        settings, path, peer = self.store.settings, request.scope["path"], _peer(request)
        protected = settings.tls.http or is_loopback(peer) or is_proxy(settings, peer)
        if not (protected or HEALTH.fullmatch(path)):
            return problem(request, 403, "This port has no encryption. Use the proxy's address.")
        if OPEN.fullmatch(path):
            return None
        if user := await run_in_threadpool(_identify, self.store, request):
            request.state.user = user
            return None
        if _signed_on(request):
            return problem(request, 403, "You have no account here. Ask your administrator.")
        if wants_page(request):
            wanted = f"{path}?{request.url.query}".rstrip("?") if request.method == "GET" else "/"
            return RedirectResponse(f"/login?{urlencode({'then': wanted}, safe='/')}", 303)
        challenge = {"WWW-Authenticate": "Bearer"}
        return problem(request, 401, "Log in, or send a valid bearer token.", challenge)


def _identify(store: Store, request: Request) -> User | None:
    def user(account: Account | None, by: Literal["login", "token", "proxy"]) -> User | None:
        return User(account.name, account.role, by, client_address(request)) if account else None

    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    with store.read() as session:
        # The proxy's word comes first, since some proxies pass on a bearer token of their own.
        if name := _signed_on(request):
            return user(accounts.named(session, name), "proxy")
        if scheme.lower() == "bearer":
            found = accounts.credential(session, CredentialKind.TOKEN, token.strip())
            return user(found.account, "token") if found else None
        found = accounts.credential(session, CredentialKind.LOGIN, request.session.get("login", ""))
        return user(found.account, "login") if found else None


def _signed_on(request: Request) -> str | None:
    settings = request.app.state.store.settings
    if not (settings.web.proxy_user_header and is_proxy(settings, _peer(request))):
        return None
    # A proxy that adds its header to the client's, rather than replace it, puts its own last.
    names = request.headers.getlist(settings.web.proxy_user_header)
    return names[-1] if names else None


def _peer(request: Request) -> str:
    return request.client.host if request.client else ""


def client_address(request: Request) -> str:
    """The nearest address that isn't one of our proxies. Any further back could be made up."""
    forwarded = ",".join(request.headers.getlist("X-Forwarded-For")).split(",")
    hops = [*filter(None, map(str.strip, forwarded)), _peer(request)]
    settings = request.app.state.store.settings
    return next((hop for hop in reversed(hops) if not is_proxy(settings, hop)), hops[0])[:64]


async def check_csrf(request: Request) -> None:
    """A browser adds cookies and sign-on to another site's request too, but never a token."""
    user = getattr(request.state, "user", None)
    if request.method in ("GET", "HEAD") or (user and user.by == "token"):
        return
    given = request.headers.get("X-CSRF-Token") or (await request.form()).get("csrf")
    expected = request.session.get("csrf")
    if not (expected and secrets.compare_digest(str(given).encode(), expected.encode())):
        raise HTTPException(403, "This page is out of date. Reload it and try again.")


def _needs(role: Role) -> Any:
    async def with_role(request: Request) -> User:
        user: User = request.state.user
        if not user.role.covers(role):
            raise HTTPException(403, f"This needs the {role} role, and yours is {user.role}.")
        return user

    return Depends(with_role)


async def _store(request: Request) -> Store:
    store: Store = request.app.state.store
    return store


AppStore = Annotated[Store, Depends(_store)]
Reader = Annotated[User, _needs(Role.READER)]
Clinician = Annotated[User, _needs(Role.CLINICIAN)]
Administrator = Annotated[User, _needs(Role.ADMINISTRATOR)]
