"""Asks a destination what it would accept, without sending it anything."""

from collections.abc import Iterable
from dataclasses import dataclass

from pydicom.uid import JPEGBaseline8Bit
from pynetdicom import build_context
from pynetdicom.sop_class import (  # type: ignore[attr-defined]
    StorageCommitmentPushModel,
    Verification,
)

from service.dicom.association import associate
from service.dicom.send import FALLBACK_SYNTAXES, accepted_syntaxes
from service.settings import Peer, Settings


@dataclass(frozen=True)
class Abilities:
    echoes: bool
    classes: frozenset[str]
    jpeg_classes: frozenset[str]
    commits: bool


def probe(peer: Peer, settings: Settings, sop_classes: Iterable[str]) -> Abilities:
    """Raises PeerAwayError."""
    classes = sorted(set(sop_classes))
    contexts = [build_context(Verification), build_context(StorageCommitmentPushModel)]
    contexts += [
        build_context(sop_class, syntax)
        for sop_class in classes
        for syntax in (JPEGBaseline8Bit, *FALLBACK_SYNTAXES)
    ]
    with associate(peer, settings, contexts) as association:
        taken = {sop_class: set(accepted_syntaxes(association, sop_class)) for sop_class in classes}
        commits = bool(accepted_syntaxes(association, StorageCommitmentPushModel))
        verifies = bool(accepted_syntaxes(association, Verification))
        return Abilities(
            echoes=verifies and association.send_c_echo().get("Status") == 0,
            classes=frozenset(name for name in classes if taken[name] & set(FALLBACK_SYNTAXES)),
            jpeg_classes=frozenset(name for name in classes if JPEGBaseline8Bit in taken[name]),
            commits=commits,
        )
