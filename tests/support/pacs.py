"""An in-process PACS that can be told to misbehave."""

import socket
import threading

from pydicom import Dataset
from pynetdicom import AE, ALL_TRANSFER_SYNTAXES, AllStoragePresentationContexts, evt
from pynetdicom.sop_class import (
    StorageCommitmentPushModel,
    StorageCommitmentPushModelInstance,
    Verification,
)

from tests.support.programs import free_port

ABORT, SILENCE = "abort", "silence"


class Pacs:
    """`with Pacs() as pacs`. It can stop and start again on the same port.

    `answer(dataset)` gives each C-STORE's status, or ABORT or SILENCE, and may be replaced at any
    time. With `commits(uid) -> bool` it answers storage commitment on the same association.
    `received` holds what it stored, and `offered` all that it was sent.
    """

    def __init__(
        self,
        answer=lambda dataset: 0,
        *,
        ae_title="PACS",
        syntaxes=ALL_TRANSFER_SYNTAXES,
        refuse=(),
        commits=None,
        callers=(),
        tls=None,
    ):
        self.answer, self.commits, self.tls = answer, commits, tls
        self.ae_title, self.port = ae_title, free_port()
        self.address = f"{ae_title}@127.0.0.1:{self.port}"
        self.received, self.offered, self.releases = [], [], 0
        self._stopping, self._commitment = threading.Event(), None
        self._ae = AE(ae_title)
        self._ae.maximum_pdu_size, self._ae.require_calling_aet = 0, list(callers)
        self._ae.add_supported_context(Verification)
        if commits:
            self._ae.add_supported_context(StorageCommitmentPushModel)
        for context in AllStoragePresentationContexts:
            if context.abstract_syntax not in refuse:
                self._ae.add_supported_context(context.abstract_syntax, syntaxes)

    def start(self):
        self._stopping.clear()
        handlers = [
            (evt.EVT_CONN_OPEN, self._opened),
            (evt.EVT_C_STORE, self._store),
            (evt.EVT_N_ACTION, self._commit),
            (evt.EVT_PDU_SENT, self._sent),
            (evt.EVT_RELEASED, self._released),
        ]
        address = ("127.0.0.1", self.port)
        self._ae.start_server(address, block=False, evt_handlers=handlers, ssl_context=self.tls)

    def stop(self):
        self._stopping.set()
        self._ae.shutdown()

    def datasets(self, study_uid=None, **attributes):
        """What it stored, such as `datasets(uid, Modality="SR")`."""
        attributes |= {"StudyInstanceUID": study_uid} if study_uid else {}
        return [d for d in self.received if all(d.get(k) == v for k, v in attributes.items())]

    def _opened(self, event):
        event.assoc.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _store(self, event):
        dataset = event.dataset
        dataset.file_meta = event.file_meta
        self.offered.append(dataset)
        status = self.answer(dataset)
        if status == ABORT:
            event.assoc.abort()
        elif status == SILENCE:
            self._stopping.wait()
        elif status == 0 or status >> 12 == 0xB:
            self.received.append(dataset)
        return status if isinstance(status, int) else 0xC000

    def _commit(self, event):
        request, report = event.action_information, Dataset()
        report.TransactionUID = request.TransactionUID
        report.ReferencedSOPSequence, report.FailedSOPSequence = [], []
        for item in request.ReferencedSOPSequence:
            if self.commits(item.ReferencedSOPInstanceUID):
                report.ReferencedSOPSequence.append(item)
            else:
                item.FailureReason = 0x0112
                report.FailedSOPSequence.append(item)
        self._commitment = report
        return 0, None

    def _sent(self, event):
        """The commitment report follows the answer to the request."""
        report, self._commitment = self._commitment, None
        if report:
            kind = 2 if report.FailedSOPSequence else 1
            arguments = report, kind, StorageCommitmentPushModel, StorageCommitmentPushModelInstance
            threading.Timer(0.05, event.assoc.send_n_event_report, arguments).start()

    def _released(self, event):
        self.releases += 1

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
