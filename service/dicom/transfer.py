"""A data set on its way in: written to the spool's volume as it comes, within the limits."""

import os
import struct
import uuid
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO, FileIO
from typing import Any

from service.store.database import Store

MIB = 1 << 20
_CHECK_DISK_EVERY = 32 * MIB
_OTHER_MESSAGES = 16 * MIB


class Transfer(BytesIO):
    """Stands in for the buffer in which pynetdicom collects a message's data set.

    pynetdicom can spill to a temporary file by itself, but only by a process-wide switch, with no
    limit on size, and a full disk then ends the association instead of one C-STORE.
    """

    def __init__(self, store: Store, describe: Callable[[], tuple[str, str, str] | None]) -> None:
        """`describe` gives a C-STORE's class, instance and transfer syntax, once they are known."""
        super().__init__()
        self.path = store.spool.incoming / uuid.uuid4().hex
        self.size = 0
        """All that was sent. Past the limit on size, the file holds less."""
        self.error: OSError | None = None
        self._store = store
        self._describe = describe
        self._file: FileIO | None = None

    def write(self, data: Any) -> int:
        if self.size == 0 and (described := self._describe()):
            self._append(_file_meta(*described), create=True)
        elif self._file is None and self.error is None:
            if self.tell() > _OTHER_MESSAGES:
                raise ValueError("a message's data set is too long")
            super().write(data)
        before, self.size = self.size, self.size + len(data)
        if self._file and not self.error and before <= self._store.settings.limits.object_mb * MIB:
            self._append(data, before // _CHECK_DISK_EVERY != self.size // _CHECK_DISK_EVERY)
        return len(data)

    def start_flush(self) -> None:
        """Have the disk begin on the file, so that it works while we read the header."""
        if self._file and not self.error and hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def discard(self) -> None:
        """Close the file, and remove it unless it has been moved into the spool."""
        if self._file:
            with suppress(OSError):
                self._file.close()
            self.path.unlink(missing_ok=True)

    def _append(self, data: bytes, check_disk: bool = False, *, create: bool = False) -> None:
        try:
            if create or check_disk:
                self._store.check_room()
            self._file = self._file or FileIO(self.path, "xb")
            view = memoryview(data)
            while view:
                view = view[self._file.write(view) :]
        except OSError as error:
            self.error = error
            self.discard()


def padded_uid(uid: str) -> bytes:
    value = uid.encode("ascii", "replace")[:64]
    return value + b"\0" * (len(value) % 2)


def _file_meta(sop_class: str, uid: str, syntax: str) -> bytes:
    """A Part 10 file's start. pydicom's writer would add a tenth to the cost of a C-STORE."""
    elements = struct.pack("<HH2sHI2s", 2, 1, b"OB", 0, 2, b"\0\1")
    for element, text in ((0x02, sop_class), (0x03, uid), (0x10, syntax)):
        value = padded_uid(text)
        elements += struct.pack("<HH2sH", 2, element, b"UI", len(value)) + value
    return bytes(128) + b"DICM" + struct.pack("<HH2sHI", 2, 0, b"UL", 4, len(elements)) + elements
