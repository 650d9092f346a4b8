"""Run the HTTP server in this process, until SIGTERM."""

import gc
import socket
import ssl

import uvicorn

from service.actions import accounts, gate
from service.errors import UserError
from service.store import site
from service.store.database import Store
from service.web.access import check_exposure, listen
from service.web.app import create_app
from service.web.rendering import templates


def run(store: Store) -> None:
    settings = store.settings
    check_exposure(settings)
    config = uvicorn.Config(
        create_app(store),
        ssl_certfile=settings.tls.certificate if settings.tls.http else None,
        ssl_keyfile=settings.tls.key if settings.tls.http else None,
        # An address may hold a search for a patient's name, or a one-time link.
        access_log=False,
        log_config=None,
        log_level="warning",
        # The guard reads forwarded headers itself, since it needs the proxy's own address too.
        proxy_headers=False,
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=4,
    )
    try:
        config.load()
    except ssl.SSLError as error:
        raise UserError(
            f"tls.certificate and tls.key can't be used: {error}. Give a matching pair, as PEM."
        ) from error
    listener = listen(settings)
    # Connections inherit this. Without it, a body sent after its headers waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with store.write() as session:
        site.put(session, accounts.ADDRESS, accounts.address(settings))
    _warm_up(store)
    uvicorn.Server(config).run([listener])


def _warm_up(store: Store) -> None:
    """Do now what would otherwise hold up the first capture on the live view."""
    for name in templates.list_templates():
        templates.get_template(name)
    for stratum in gate.status(store).strata:
        gate.history(store, stratum.id)
    # Each full collection would otherwise walk all that has been imported, in mid-request.
    gc.freeze()
