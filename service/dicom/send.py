"""Sends stored files to a destination, by C-STORE or STOW-RS."""

import time
from collections.abc import Callable, Iterable, Sequence

from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import _config, build_context
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext

from service.dicom.association import PeerAwayError, associate
from service.dicom.outgoing import Fate, Outcome, Outgoing, class_refused, outcome_of
from service.dicom.stow import stow
from service.settings import Peer, Settings

FALLBACK_SYNTAXES = (ExplicitVRLittleEndian, ImplicitVRLittleEndian)

# A file named by its path then goes out as it lies on disk, with no parsing or encoding.
_config.STORE_SEND_CHUNKED_DATASET = True


def send(
    destination: Peer,
    files: Sequence[Outgoing],
    settings: Settings,
    progress: Callable[[], None] = lambda: None,
) -> dict[str, Outcome]:
    """Each file's outcome, by UID. Raises PeerAwayError if nothing could be offered."""
    if destination.url:
        return stow(destination, files, settings, progress)
    outcomes: dict[str, Outcome] = {}
    while files:
        try:
            with associate(destination, settings, _contexts(files)) as association:
                answered, silent = _store_all(association, destination, files, settings, progress)
        except PeerAwayError as error:
            if not outcomes:
                raise
            return outcomes | _later(files, str(error))
        # Some archives keep only what a clean release follows.
        if answered and (association.is_released or not association.accepted_contexts):
            # The release may have been the peer's, with files still to go.
            outcomes |= answered
        elif culprit := next((file for file in files if file.uid not in answered), None):
            how = "stopped answering" if silent else "broke off the association"
            # A class that makes it abort mustn't keep the others from it.
            stopped = (f for f in files if silent or f.sop_class == culprit.sop_class)
            outcomes |= _later(
                stopped, f"{destination.name} {how} at {culprit.label}. See its log."
            )
        else:
            outcomes |= _later(files, f"{destination.name} didn't release the association.")
        files = [file for file in files if file.uid not in outcomes]
    return outcomes


def accepted_syntaxes(association: Association, sop_class: str) -> list[UID]:
    contexts = association.accepted_contexts
    return [each.transfer_syntax[0] for each in contexts if each.abstract_syntax == sop_class]


def _contexts(files: Iterable[Outgoing]) -> list[PresentationContext]:
    """One syntax to a context, so that the choice among those accepted is ours."""
    pairs = ((f.sop_class, syntax) for f in files for syntax in (f.syntax, *FALLBACK_SYNTAXES))
    return [build_context(sop_class, syntax) for sop_class, syntax in dict.fromkeys(pairs)]


def _store_all(
    association: Association,
    peer: Peer,
    files: Sequence[Outgoing],
    settings: Settings,
    progress: Callable[[], None],
) -> tuple[dict[str, Outcome], bool]:
    """The answers that came, and whether the peer then fell silent."""
    answered: dict[str, Outcome] = {}
    for number, file in enumerate(files, 1):
        progress()
        syntaxes = accepted_syntaxes(association, file.sop_class)
        if not syntaxes:
            answered[file.uid] = class_refused(peer, file.sop_class)
            continue
        content = file.path if file.syntax in syntaxes else file.uncompressed()
        started = time.monotonic()
        try:
            status = association.send_c_store(content, msg_id=number).get("Status")
        except RuntimeError:  # The association has ended.
            status = None
        if status is None:
            association.abort()
            return answered, time.monotonic() - started >= settings.peer_timeout_seconds
        answered[file.uid] = outcome_of(status, peer, file)
    return answered, False


def _later(files: Iterable[Outgoing], message: str) -> dict[str, Outcome]:
    return {file.uid: Outcome(Fate.LATER, message) for file in files}
