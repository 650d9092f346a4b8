"""The pages and API on a real port, people to use them, and a browser."""

import re
import ssl
import threading
from contextlib import contextmanager

import httpx2
import uvicorn
from playwright.sync_api import expect, sync_playwright

from service.actions import accounts
from service.store import accounts as stored
from service.store.tables.accounts import Role
from service.web.app import create_app
from tests.support.programs import program, wait_for

_NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
PASSWORD = "four unrelated little words"
DESKTOP, TABLET = {"width": 1440, "height": 900}, {"width": 820, "height": 1180}


@contextmanager
def serving(store):
    """The application in a thread of this process, on the store's HTTP port. Gives its address."""
    config = uvicorn.Config(
        create_app(store),
        port=store.settings.http_port,
        log_config=None,
        lifespan="off",
        proxy_headers=False,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        wait_for(lambda: server.started, every=0.01)
        yield accounts.address(store.settings)
    finally:
        server.should_exit = True
        thread.join()


def account(store, name, role=None):
    """Makes it if need be. Its role is its name, unless one is given."""
    with store.read() as session:
        known = stored.named(session, name)
    if not known:
        accounts.add_account(store, name, Role(role or name), "test")
    return name


def token(store, name="clinician", role=None):
    return accounts.new_token(store, account(store, name, role), "test")


def client(store, name=None, role=None, source=None, verify=True, **options):
    """With a name, it sends that account's token. `source` is another loopback address."""
    headers = {"Authorization": f"Bearer {token(store, name, role)}"} if name else {}
    address = accounts.address(store.settings)
    # Loading the system's authorities would take most of a plain request's time.
    tls = verify if store.settings.tls.http else _NO_TLS
    transport = httpx2.HTTPTransport(verify=tls, local_address=source)
    return httpx2.Client(
        base_url=address, headers=headers, transport=transport, timeout=60, **options
    )


def csrf(page):
    return re.search(r'name="csrf" content="(.+?)"', page.text)[1]


def submit(visitor, path, **fields):
    """Open a page, and send its form."""
    return visitor.post(path, data={"csrf": csrf(visitor.get(path)), **fields})


def with_password(store, name, role=None):
    """A client that has chosen PASSWORD for the account, and so is logged in."""
    link = accounts.password_link(store, account(store, name, role), "test")
    visitor = client(store)
    assert submit(visitor, link, password=PASSWORD, again=PASSWORD).status_code == 303
    return visitor


@contextmanager
def chromium():
    expect.set_options(timeout=20_000)
    executable = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable)
        yield browser
        browser.close()


@contextmanager
def tab(browser, store, name=None, role=None, viewport=DESKTOP):
    """A page, logged in if a name is given. A script's error or a breach of the CSP fails it."""
    address = accounts.address(store.settings)
    with browser.new_context(base_url=address, viewport=viewport) as context:
        context.set_default_timeout(20_000)
        if name:
            cookies = with_password(store, name, role).cookies.items()
            context.add_cookies([{"name": n, "value": v, "url": address} for n, v in cookies])
        page, errors = context.new_page(), []
        page.on("pageerror", errors.append)
        page.on("console", lambda m: "Content Security Policy" in m.text and errors.append(m.text))
        yield page
        assert not errors
