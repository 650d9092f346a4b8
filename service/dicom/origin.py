"""How our own objects are named, and known again when a PACS routes them back."""

import re
import uuid
from importlib.metadata import version

from pydicom import Dataset

MANUFACTURER = "Colosight"
MODEL = "Colosight report"
VERSION = version("colosight")

_NAMESPACE = uuid.UUID("5f0c7d0e-6b0a-4d53-9a54-2f6f1c3be7a1")
# A version 8 UUID may hold what its maker likes (RFC 9562). Ours begin with this mark.
_MARK = 0xC0105167
_FIXED = _MARK << 96 | 0x8 << 76 | 0b10 << 62
_FIXED_BITS = 0xFFFFFFFF << 96 | 0xF << 76 | 0b11 << 62


def new_uid() -> str:
    """Under 2.25, the root for UUIDs, which needs no registration (PS3.5 B.2)."""
    return f"2.25.{uuid.uuid4().int & ~_FIXED_BITS | _FIXED}"


def lasting_uid(name: str) -> str:
    """The same UID for the same name, in every revision."""
    return f"2.25.{uuid.uuid5(_NAMESPACE, name).int}"


def is_our_result(dataset: Dataset) -> bool:
    """By its equipment or by its UID, since a PACS may rewrite either."""
    if dataset.get("ManufacturerModelName") == MODEL:
        return True
    number = re.fullmatch(r"2\.25\.([0-9]{39})", str(dataset.get("SOPInstanceUID")))
    return number is not None and int(number[1]) & _FIXED_BITS == _FIXED
