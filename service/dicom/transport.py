"""Make an incoming pynetdicom association wait on events, and bound what it reads.

As it comes, pynetdicom polls from two threads every millisecond, reads 4 KiB at a time, believes
any PDU length, and shakes hands for TLS in the thread that accepts connections. This module is the
one place that reaches into it, and the reason that its minor version is pinned.
"""

import queue
import select
import socket
import ssl
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import C_STORE_RQ, DIMSEMessage
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.pdu_primitives import P_DATA
from pynetdicom.transport import AssociationSocket

from service.dicom.transfer import MIB, Transfer, padded_uid
from service.store.database import Store

PDU_BYTES = MIB
"""The PDU size that we ask for."""
_LONGEST_PDU = 64 * MIB
"""The size that we put up with, since some senders disregard what was asked."""
_NAP_SECONDS = 0.25
"""How often an idle association looks at its timers."""
_WHOLE_COMMAND = b"\x03"
"""The header of a fragment that is a command's last (PS3.8 E.2)."""


def prepare(association: Association, connection: socket.socket, store: Store) -> None:
    """Fit out an association that hasn't started yet."""
    dul = association.dul
    dul.event_queue.get_nowait()  # The first socket announced the connection. So will ours.
    dul.socket = ours = _Socket(association, connection)
    association.dimse = dimse = _Messages(association, store)
    dul._run_loop_delay = 0
    dul.to_provider_queue = _Announcing(ours.wake)
    dul.to_user_queue = _Announcing(dimse.wake)
    ours.on_close = dimse.discard_unfinished


class _Announcing(queue.Queue[Any]):
    def __init__(self, announce: Callable[[], None]) -> None:
        super().__init__()
        self._announce = announce

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        super().put(item, block, timeout)
        self._announce()


class _Socket(AssociationSocket):
    def __init__(self, association: Association, connection: socket.socket) -> None:
        super().__init__(association, client_socket=connection)
        self.on_close: Callable[[], None] = lambda: None
        self._bell, self._ringer = socket.socketpair()

    def wake(self) -> None:
        with suppress(OSError):
            self._ringer.send(b"!")

    @property
    def ready(self) -> bool:
        """Whether there is something to read, after waiting for that or for something to send."""
        dul, connection = self.assoc.dul, self.socket
        buffered = isinstance(connection, ssl.SSLSocket) and connection.pending()
        # Sta13 asks only in order to drain the connection before it closes.
        closing = dul.state_machine.current_state == "Sta13"
        if not buffered and not closing and dul.event_queue.empty():
            with suppress(OSError, ValueError):
                waits = [self._bell, connection] if connection else [self._bell]
                if self._bell in select.select(waits, [], [], _NAP_SECONDS)[0]:
                    self._bell.recv(4096)
                    return False
        return super().ready

    def recv(self, nr_bytes: int) -> bytearray:
        if nr_bytes > _LONGEST_PDU or self.socket is None:
            raise OSError(f"a PDU of {nr_bytes} bytes is over the limit")
        data, filled = bytearray(nr_bytes), 0
        while filled < nr_bytes and (count := self.socket.recv_into(memoryview(data)[filled:])):
            filled += count
        if hasattr(socket, "TCP_QUICKACK"):
            # A sender that leaves Nagle's algorithm on would wait 40 ms for our delayed ACK.
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        return data if filled == nr_bytes else data[:filled]

    def _shutdown_socket(self) -> None:
        super()._shutdown_socket()
        self.on_close()
        self._bell.close()
        self._ringer.close()


class SpooledMessages(DIMSEServiceProvider):
    """Collects each C-STORE's data set in a Transfer."""

    def __init__(self, association: Association, store: Store) -> None:
        super().__init__(association)
        self._store = store

    def receive_primitive(self, primitive: P_DATA) -> None:
        if self.message is None:
            self.message = DIMSEMessage()
            self.message.data_set = Transfer(self._store, self._describe)
        try:
            if self.message.encoded_command_set.tell() > MIB:
                raise ValueError("a command is too long")
            super().receive_primitive(primitive)
        except Exception:
            self.dul.event_queue.put("Evt19")  # An invalid PDU, which aborts the association.

    def discard_unfinished(self) -> None:
        if self.message and isinstance(self.message.data_set, Transfer):
            self.message.data_set.discard()

    def _describe(self) -> tuple[str, str, str] | None:
        message: Any = self.message
        if type(message) is not C_STORE_RQ:
            return None
        command = message.command_set
        syntax = self.assoc._accepted_cx[message.context_id or 0].transfer_syntax[0]
        return command.AffectedSOPClassUID, command.AffectedSOPInstanceUID, syntax


class _Messages(SpooledMessages):
    def send_msg(self, primitive: Any, context_id: int) -> None:
        if isinstance(primitive, C_STORE) and primitive.Status == 0:
            answer = _stored(primitive)
            if not 0 < self.maximum_pdu_size < len(answer) + 6:
                data = P_DATA()
                data.presentation_data_value_list.append((context_id, _WHOLE_COMMAND + answer))
                return self.dul.send_pdu(data)
        return super().send_msg(primitive, context_id)

    def wake(self) -> None:
        self.msg_queue.put((None, None))

    def get_msg(self, block: bool = False) -> Any:
        """Serves a run of requests itself, since the reactor would sleep for 1 ms after each."""
        with suppress(queue.Empty):
            if block:
                return self.msg_queue.get(timeout=self.dimse_timeout)
            while True:
                context_id, request = self.msg_queue.get(timeout=_NAP_SECONDS)
                if context_id is None or request is None:
                    break
                self.assoc._serve_request(request, context_id)
        return None, None


def _stored(response: C_STORE) -> bytes:
    """A C-STORE-RSP of success (PS3.7 9.3.1.2). pydicom's writer would add a tenth to the wait."""
    values = {
        0x0002: padded_uid(response.AffectedSOPClassUID or ""),
        0x0100: struct.pack("<H", 0x8001),
        0x0120: struct.pack("<H", response.MessageIDBeingRespondedTo),
        0x0800: struct.pack("<H", 0x0101),
        0x0900: struct.pack("<H", 0),
        0x1000: padded_uid(response.AffectedSOPInstanceUID or ""),
    }
    body = b"".join(struct.pack("<HHI", 0, tag, len(v)) + v for tag, v in values.items())
    return struct.pack("<HHII", 0, 0, 4, len(body)) + body
