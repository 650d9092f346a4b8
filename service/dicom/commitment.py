"""Storage commitment (PS3.4 annex J), as a user only.

We never provide it: we are no archive, and a tower that believed so would delete its only copy.
"""

import threading
from collections.abc import Mapping
from typing import Any

from pydicom import Dataset
from pynetdicom import AE, build_context, evt
from pynetdicom.sop_class import (  # type: ignore[attr-defined]
    StorageCommitmentPushModel,
    StorageCommitmentPushModelInstance,
)

from service.dicom.association import associate
from service.dicom.outgoing import Fate, Outcome
from service.settings import Peer
from service.store import deliveries
from service.store.database import Store

LINGER_SECONDS = 1
"""How long the association stays open for an answer. A later one comes to our port."""
_REQUEST = 1
_INVALID_ARGUMENT = 0x0115


def request_commitment(
    store: Store, peer: Peer, transaction_uid: str, classes: Mapping[str, str]
) -> Outcome | None:
    """Ask for these instances, given as UID to SOP class. None means that the request was taken."""
    request = Dataset()
    request.TransactionUID = transaction_uid
    request.ReferencedSOPSequence = [_reference(*instance) for instance in classes.items()]
    reported, replied = threading.Event(), threading.Event()

    def on_report(event: evt.Event) -> tuple[int, None]:
        reply = _on_report(event, store)
        reported.set()
        return reply

    def on_sent(_: evt.Event) -> None:
        """Our reply to the report must be on the wire before the release is."""
        if reported.is_set():
            replied.set()

    handlers = [(evt.EVT_N_EVENT_REPORT, on_report), (evt.EVT_PDU_SENT, on_sent)]
    contexts = [build_context(StorageCommitmentPushModel)]
    with associate(peer, store.settings, contexts, handlers) as association:
        if not association.accepted_contexts:
            return commitment_refused(peer)
        reply, _ = association.send_n_action(
            request, _REQUEST, StorageCommitmentPushModel, StorageCommitmentPushModelInstance
        )
        if reply.get("Status") != 0:
            message = f"{peer.name} didn't take the request for storage commitment. See its log."
            return Outcome(Fate.LATER, message)
        replied.wait(LINGER_SECONDS)
    return None


def commitment_refused(peer: Peer) -> Outcome:
    return Outcome(
        Fate.REFUSED,
        f"{peer.name} refused storage commitment. Enable it there, "
        "or set commitment = false for this destination.",
    )


def hear_commitments(ae: AE, store: Store) -> list[Any]:
    """Let our SCP take answers that come on a new association. Returns the handlers to bind."""
    if not any(destination.commitment for destination in store.settings.destinations):
        return []
    ae.add_supported_context(StorageCommitmentPushModel, scu_role=False, scp_role=True)
    # Some archives report without negotiating roles, so the context alone can't keep requests out.
    return [(evt.EVT_N_EVENT_REPORT, _on_report, [store]), (evt.EVT_N_ACTION, _refuse_request)]


def _on_report(event: evt.Event, store: Store) -> tuple[int, None]:
    report = event.event_information
    if not report.get("TransactionUID"):
        return _INVALID_ARGUMENT, None
    committed = _instances(report, "ReferencedSOPSequence") - _instances(
        report, "FailedSOPSequence"
    )
    with store.write() as session:
        deliveries.record_commitment(session, str(report.TransactionUID), committed, store.settings)
    return 0, None


def _refuse_request(_: evt.Event) -> tuple[int, None]:
    return 0x0211, None  # Unrecognised operation.


def _instances(report: Dataset, sequence: str) -> set[str]:
    return {str(item.get("ReferencedSOPInstanceUID")) for item in report.get(sequence) or ()}


def _reference(uid: str, sop_class: str) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = sop_class, uid
    return item
