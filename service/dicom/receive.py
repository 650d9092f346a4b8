"""The DICOM port: C-ECHO and C-STORE, and who may call."""

import logging
import socket
import threading
import time
from socketserver import BaseServer
from typing import Any

from pydicom import Dataset
from pydicom.uid import UID
from pynetdicom import AE, build_context, evt
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.pdu_primitives import SOPClassCommonExtendedNegotiation
from pynetdicom.presentation import PresentationContext
from pynetdicom.service_class import ServiceClass, StorageServiceClass
from pynetdicom.sop_class import Verification, uid_to_service_class  # type: ignore[attr-defined]
from pynetdicom.transport import RequestHandler, ThreadedAssociationServer

from service import logs
from service.addresses import cannot_listen, is_loopback, is_within
from service.dicom import intake, routing, tls, transport
from service.dicom.commitment import hear_commitments
from service.dicom.transfer import Transfer
from service.errors import UserError
from service.media.syntaxes import ACCEPTED_SYNTAXES
from service.settings import Settings
from service.store.database import Store
from service.store.tables.studies import Origin

log = logging.getLogger(__name__)

_STORAGE_SERVICE = "1.2.840.10008.4.2"
# Result, source and reason of an A-ASSOCIATE-RJ (PS3.8 9.3.4).
_CALLER_UNKNOWN = (1, 1, 3)
_CALLED_UNKNOWN = (1, 1, 7)


def check_exposure(settings: Settings) -> None:
    if not settings.callers and not is_loopback(settings.dicom_host):
        raise UserError(
            f"dicom_host {settings.dicom_host} is open to the network, and no callers are listed. "
            "Add a [[callers]] entry, with ae_title and addresses, for each node that may send."
        )


class Receiver:
    """Listens from when it is made until `stop`."""

    def __init__(self, store: Store) -> None:
        settings = store.settings
        check_exposure(settings)
        self.store = store
        self.tls = tls.server_context(settings)
        self._ae = AE(settings.ae_title)
        self._ae.maximum_pdu_size = transport.PDU_BYTES
        self._ae.maximum_associations = settings.limits.associations
        self._ae.acse_timeout = settings.peer_timeout_seconds
        # A tower may keep one association open for a whole procedure.
        self._ae.network_timeout = max(settings.live_quiet_seconds, settings.peer_timeout_seconds)
        handlers: list[Any] = [
            (evt.EVT_REQUESTED, self._on_request),
            (evt.EVT_SOP_COMMON, _name_private_classes),
            (evt.EVT_REJECTED, _on_rejected),
            (evt.EVT_C_STORE, on_store, [store]),
            *hear_commitments(self._ae, store),
        ]
        self._ae.add_supported_context(Verification)
        try:
            self._server: Any = self._ae.make_server(
                (settings.dicom_host, settings.dicom_port),
                contexts=self._ae.supported_contexts,
                evt_handlers=handlers,
                server_class=_Server,
                request_handler=_Connection,
            )
        except OSError as error:
            problem = cannot_listen("dicom", settings.dicom_host, settings.dicom_port, error)
            raise UserError(problem) from error
        vars(self._server)["receiver"] = self
        threading.Thread(target=self._server.serve_forever, args=[0.1], daemon=True).start()

    def stop(self, patience: float = 10) -> None:
        """Take no new associations, and give the open ones a while to finish."""
        BaseServer.shutdown(self._server)
        self._server.server_close()
        deadline = time.monotonic() + patience
        while self._ae.active_associations and time.monotonic() < deadline:
            time.sleep(0.02)
        for association in self._ae.active_associations:
            association.abort()

    def _on_request(self, event: Event) -> None:
        association, settings = event.assoc, self.store.settings
        request: Any = association.requestor.primitive
        calling, address = request.calling_ae_title, association.requestor.address
        if not _may_call(settings, calling, address):
            log.warning("Refused %s at %s: not among the callers in the settings", calling, address)
            _reject(association, _CALLER_UNKNOWN)
        elif request.called_ae_title != settings.ae_title:
            called, ours = request.called_ae_title, settings.ae_title
            log.warning("Refused %s: it called %s, and our AE title is %s", calling, called, ours)
            _reject(association, _CALLED_UNKNOWN)
        else:
            association.acceptor.supported_contexts += _storage_contexts(association)


def on_store(event: Event, store: Store, origin: Origin | None = None) -> Dataset:
    sender = event.assoc.remote["ae_title"]
    transfer = getattr(event.request, "DataSet", None)
    assert isinstance(transfer, Transfer)
    try:
        if transfer.error:
            receipt = intake.refuse_for_now(sender, transfer.error)
        else:
            transfer.start_flush()
            receipt = intake.accept(store, transfer.path, sender, origin)
    except Exception:
        log.exception("Couldn't take a capture from %s", sender)
        raise
    finally:
        transfer.discard()
    answer = Dataset()
    answer.Status = int(receipt.status)
    if receipt.status:
        answer.ErrorComment = receipt.comment[:64]
    return answer


class _Server(ThreadedAssociationServer):
    daemon_threads = True
    request_queue_size = 256

    def service_actions(self) -> None:
        """pynetdicom forces a full garbage collection here, in the middle of transfers."""


class _Connection(RequestHandler):
    """Runs in a thread of its own, so that a silent caller holds up nobody."""

    def handle(self) -> None:
        receiver: Receiver = self.server.receiver  # type: ignore[attr-defined]
        self.request.settimeout(receiver.store.settings.peer_timeout_seconds)
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if receiver.tls:
            try:
                self.request = receiver.tls.wrap_socket(self.request, server_side=True)
            except OSError as error:
                log.warning("No TLS with %s: %s", self.client_address[0], logs.cause(error))
                return
        association = self._create_association()
        transport.prepare(association, self.request, receiver.store)
        association.start()


def _may_call(settings: Settings, ae_title: str, host: str) -> bool:
    if not settings.callers:
        return is_loopback(host)
    return any(
        is_within(host, caller.addresses) if caller.addresses else is_loopback(host)
        for caller in settings.callers
        if caller.ae_title == ae_title
    )


def _reject(association: Association, reason: tuple[int, int, int]) -> None:
    association.acse.send_reject(*reason)
    association.kill()


def _on_rejected(event: Event) -> None:
    log.warning("Refused %s: limits.associations is reached", event.assoc.requestor.ae_title)


def _storage_offers(association: Association) -> dict[UID, list[UID]]:
    """The storage classes that the caller offers, private ones too, with their syntaxes."""
    offers: dict[UID, list[UID]] = {}
    for context in association.requestor.requested_contexts:
        name = context.abstract_syntax
        if name and uid_to_service_class(name) in (StorageServiceClass, ServiceClass):
            offers.setdefault(name, []).extend(context.transfer_syntax)
    return offers


def _storage_contexts(association: Association) -> list[PresentationContext]:
    """Accept whatever a PACS forwards, or it tries for ever. Captures must be decodable."""
    contexts = []
    for name, offered in _storage_offers(association).items():
        syntaxes: list[str | UID] = [*ACCEPTED_SYNTAXES]
        if name not in routing.CAPTURE_CLASSES:
            syntaxes += [syntax for syntax in dict.fromkeys(offered) if syntax not in syntaxes]
        contexts.append(build_context(name, [s for s in syntaxes if s in offered] or syntaxes))
    return contexts


def _name_private_classes(event: Event) -> dict[UID, SOPClassCommonExtendedNegotiation]:
    """Tell pynetdicom that the classes that it doesn't know are for storage."""
    items = {}
    for name in _storage_offers(event.assoc):
        items[name] = item = SOPClassCommonExtendedNegotiation()
        item.sop_class_uid, item.service_class_uid = name, UID(_STORAGE_SERVICE)
    return items
