"""TLS as DICOM's BCP 195 profile asks: version 1.2 or later, with the peer's name checked."""

import ssl

from service.errors import UserError
from service.settings import Settings, Tls


def server_context(settings: Settings) -> ssl.SSLContext | None:
    """For the DICOM port, or None if it is plain."""
    if not settings.tls.dicom:
        return None
    context = _context(ssl.Purpose.CLIENT_AUTH, settings.tls)
    if settings.tls.client_certificates:
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def client_context(settings: Settings) -> ssl.SSLContext:
    """For calling a peer, by DIMSE or HTTPS. It shows our certificate if the peer asks."""
    return _context(ssl.Purpose.SERVER_AUTH, settings.tls)


def _context(purpose: ssl.Purpose, tls: Tls) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(purpose, cafile=tls.authorities)
    except OSError as error:
        raise UserError(
            f"tls.authorities ({tls.authorities}) can't be read as PEM certificates."
        ) from error
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    if tls.certificate:
        try:
            # Without a password, OpenSSL would wait for one on the terminal.
            context.load_cert_chain(tls.certificate, tls.key, password="")
        except OSError as error:
            raise UserError(
                f"tls.certificate ({tls.certificate}) and tls.key ({tls.key}) can't be loaded. "
                "They must be a matching pair in PEM, readable by this user, with no passphrase."
            ) from error
    return context
