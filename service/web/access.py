"""Which machines may reach the HTTP port. It imports no web framework, so checks start quickly."""

import socket

from service.addresses import cannot_listen, is_loopback, is_within
from service.errors import UserError
from service.settings import Settings


def check_exposure(settings: Settings) -> None:
    """Refuse settings under which passwords and patient data would cross a network in the clear."""
    if not (is_loopback(settings.http_host) or settings.tls.http or settings.web.proxies):
        raise UserError(
            f"http_host {settings.http_host} would serve patient data without encryption. Set "
            "tls.http with a certificate and key, or name your reverse proxy in web.proxies."
        )
    if settings.web.proxy_user_header and not settings.web.proxies:
        raise UserError(
            "web.proxy_user_header is trusted only from a proxy. Name yours in web.proxies."
        )


def listen(settings: Settings) -> socket.socket:
    host, port = settings.http_host, settings.http_port
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise UserError(cannot_listen("http", host, port, error)) from error


def is_proxy(settings: Settings, host: str) -> bool:
    return is_within(host, settings.web.proxies)
