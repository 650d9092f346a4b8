"""Opens an association to a peer, or says plainly why it can't."""

import socket
import ssl
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from pynetdicom import AE, _config, evt
from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.pdu_primitives import SCP_SCU_RoleSelectionNegotiation
from pynetdicom.presentation import PresentationContext

from service.dicom.tls import client_context
from service.dicom.transport import PDU_BYTES
from service.errors import UserError
from service.settings import Peer, Settings

_TRANSIENT = 2

# Its log is kept out of ours, so it needn't put each message and each match into words.
_config.LOG_HANDLER_LEVEL = "none"
_config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False


class PeerAwayError(UserError):
    """The peer can't be reached or won't talk to us, whatever we have to send."""


@contextmanager
def associate(
    peer: Peer,
    settings: Settings,
    contexts: Sequence[PresentationContext],
    handlers: Sequence[Any] = (),
    roles: Sequence[SCP_SCU_RoleSelectionNegotiation] = (),
    messages: Callable[[Association], DIMSEServiceProvider] | None = None,
) -> Iterator[Association]:
    """Released on leaving. If the peer accepts none of the contexts, it isn't established."""
    if not (peer.host and peer.port and peer.ae_title):
        raise UserError(f"{peer.name} is a DICOMweb URL, but this needs AET@host:port.")
    ae, seconds = AE(settings.ae_title), settings.peer_timeout_seconds
    ae.connection_timeout = ae.acse_timeout = ae.dimse_timeout = seconds
    # Each request has its own timeout. This one would also end a long, healthy transfer.
    ae.network_timeout = None
    tls = client_context(settings) if peer.tls else None
    ours: list[Any] = [
        (evt.EVT_CONN_OPEN, _tune, [seconds]),
        (evt.EVT_DATA_SENT, _acknowledge_at_once),
    ]
    started = time.monotonic()
    try:
        association = ae.associate(
            peer.host,
            peer.port,
            list(contexts),
            peer.ae_title,
            max_pdu=PDU_BYTES,
            ext_neg=list(roles),
            tls_args=(tls, peer.host) if tls else None,
            evt_handlers=[*ours, *handlers],
        )
    except (OSError, UnicodeError) as error:
        raise unreachable(peer, error) from error
    if association.is_rejected:
        answer: Any = association.acceptor.primitive
        advice = (
            "It is busy. If this lasts, see its log."
            if answer.result == _TRANSIENT
            else f"Check its AE title, and that it knows ours, {settings.ae_title}."
        )
        raise PeerAwayError(f"{peer.name} rejected the association: {answer.reason_str}. {advice}")
    if not association.is_established and not association.rejected_contexts:
        timed_out = time.monotonic() - started >= seconds
        raise unreachable(peer, TimeoutError() if timed_out else _connect(peer, tls, seconds))
    if messages:
        association.dimse = messages(association)
    _keep_replies_from_reactor(association)
    try:
        yield association
    except BaseException:
        association.abort()
        raise
    association.release()


def unreachable(peer: Peer, error: Exception | None) -> PeerAwayError:
    match error:
        case socket.gaierror() | UnicodeError():
            cause = "its host name isn't known. Check the spelling"
        case ConnectionRefusedError():
            cause = "nothing listens on its port. Check the port, and that it is running"
        case TimeoutError():
            cause = "it didn't answer in time. Check its address, and any firewall between"
        case ssl.SSLCertVerificationError():
            cause = (
                f"its certificate isn't trusted ({error.verify_message.rstrip('.')}). "
                "Check tls.authorities, and that the certificate names this host"
            )
        case ssl.SSLError():
            cause = "TLS failed. Check that its port speaks TLS, and that it trusts tls.certificate"
        case OSError(strerror=str(text)) if not isinstance(error, ConnectionError):
            cause = f"{text.lower()}. Check its address and the network"
        case _:
            cause = "it closed the connection. Check its port, and whether it needs TLS"
            cause += " with a client certificate" if peer.tls else ""
    return PeerAwayError(f"{peer.name} can't be reached: {cause}.")


def _connect(peer: Peer, tls: ssl.SSLContext | None, seconds: float) -> OSError | None:
    """pynetdicom keeps a failed connection's cause to itself, so connect again to learn it."""
    try:
        with socket.create_connection((peer.host, peer.port or 0), seconds) as connection:
            if tls:
                tls.wrap_socket(connection, server_hostname=peer.host).close()
    except OSError as error:
        return error
    return None


def _keep_replies_from_reactor(association: Association) -> None:
    """pynetdicom pauses its own reader during a request, but may be too late if two come in a row.

    On a busy machine that reader then drops the reply, and the request waits out its timeout.
    """
    take, idle = association.dimse.get_msg, association._reactor_checkpoint

    def get_msg(block: bool = False) -> Any:
        return take(block) if block or idle.is_set() else (None, None)

    association.dimse.get_msg = get_msg  # type: ignore[method-assign]


def _tune(event: evt.Event, seconds: float) -> None:
    connection = _socket(event)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # pynetdicom would write for ever to a peer that has stopped reading.
    connection.settimeout(seconds)


def _acknowledge_at_once(event: evt.Event) -> None:
    """DCMTK answers in two writes, and holds the second for our ACK, which Linux delays 40 ms."""
    with suppress(AttributeError, OSError):
        _socket(event).setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


def _socket(event: evt.Event) -> socket.socket:
    connection: socket.socket = event.assoc.dul.socket.socket  # type: ignore[union-attr,assignment]
    return connection
