"""Finds and retrieves studies in an archive, on the Study Root model (PS3.4 annex C)."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, cast

from pydicom import Dataset, uid
from pynetdicom import build_context, build_role, evt
from pynetdicom.association import Association

from service.dicom import routing
from service.dicom.association import PeerAwayError, associate
from service.dicom.header import text
from service.dicom.receive import on_store
from service.dicom.transport import SpooledMessages
from service.errors import UserError
from service.media.syntaxes import STILL_SYNTAXES, VIDEO_SYNTAXES
from service.settings import Peer, Settings
from service.store.database import Store
from service.store.tables.studies import Origin

FIND, MOVE, GET = (uid.UID(f"1.2.840.10008.5.1.4.1.2.2.{number}") for number in (1, 2, 3))
RETRIEVAL_PATIENCE = 20
"""In units of `peer_timeout_seconds`. Old studies may have to come from slow storage."""
_LOW_PRIORITY = 2
_PENDING = (0xFF00, 0xFF01)
_MOVE_DESTINATION_UNKNOWN = 0xA801
_VIDEO_CLASSES = (uid.VideoEndoscopicImageStorage, uid.VideoPhotographicImageStorage)
_BESIDE = (uid.KeyObjectSelectionDocumentStorage, uid.EncapsulatedPDFStorage)
"""What else lies in the series that we pull. Refusing it would fail the retrieval."""


class Found(NamedTuple):
    uid: str
    accession: str
    description: str
    modalities: list[str]


class Archive:
    """An open association on which to search."""

    def __init__(self, peer: Peer, association: Association) -> None:
        self._peer, self._association = peer, association
        self.offers = {context.abstract_syntax for context in association.accepted_contexts}
        if FIND not in self.offers:
            raise UserError(f"{peer.name} refused Study Root C-FIND. Allow us to query it.")

    def studies(self, **keys: str) -> list[Found]:
        wanted = ("StudyInstanceUID", "AccessionNumber", "StudyDescription", "ModalitiesInStudy")
        found = []
        for match in self._find(_identifier("STUDY", **dict.fromkeys(wanted, "") | keys)):
            study_uid, accession, description, modalities = (text(match, key) for key in wanted)
            found.append(Found(study_uid, accession, description, modalities.split()))
        # An empty UID would retrieve the whole archive.
        return [study for study in found if study.uid]

    def capture_series(self, study_uid: str) -> list[str]:
        """The study's series, less those that can hold no capture, such as a CT's."""
        keys = _identifier("SERIES", StudyInstanceUID=study_uid, SeriesInstanceUID="", Modality="")
        matches = [(text(m, "SeriesInstanceUID"), text(m, "Modality")) for m in self._find(keys)]
        # A rejection note, which withdraws captures, is a Key Object Selection.
        others = routing.RADIOLOGY - {"KO"}
        return [series for series, modality in matches if series and modality not in others]

    def _find(self, identifier: Dataset) -> list[Dataset]:
        matches, status = [], None
        if self._association.is_established:
            for reply, match in self._association.send_c_find(identifier, FIND, 1, _LOW_PRIORITY):
                status = reply.get("Status")
                matches += [match] if status in _PENDING and match else []
        if status is None:
            raise PeerAwayError(
                f"{self._peer.name} broke off a query. "
                "Check that it knows our AE title and lets us query."
            )
        if status != 0:
            raise UserError(
                f"{self._peer.name} answered a query with status 0x{status:04X}. See its log."
            )
        return matches


@contextmanager
def open_archive(peer: Peer, settings: Settings) -> Iterator[Archive]:
    with associate(peer, settings, [build_context(model) for model in (FIND, MOVE, GET)]) as link:
        yield Archive(peer, link)


def get(store: Store, peer: Peer, study_uid: str, series: list[str]) -> str | None:
    """Pull series by C-GET, straight into the intake. Returns what went wrong, if anything."""
    contexts = [build_context(GET)] + [
        # One syntax to a context, so that the archive can send each object as it holds it.
        build_context(sop_class, syntax)
        for sop_class in routing.CAPTURE_CLASSES
        for syntax in (VIDEO_SYNTAXES if sop_class in _VIDEO_CLASSES else STILL_SYNTAXES)
    ]
    contexts += [
        build_context(sop_class, [uid.JPEGBaseline8Bit, uid.ExplicitVRLittleEndian])
        for sop_class in _VIDEO_CLASSES
    ]
    contexts += [build_context(sop_class, list(STILL_SYNTAXES[:2])) for sop_class in _BESIDE]
    roles = [build_role(name, scp_role=True) for name in (*routing.CAPTURE_CLASSES, *_BESIDE)]
    handlers = [(evt.EVT_C_STORE, on_store, [store, Origin.BACKFILL])]
    spooled = partial(SpooledMessages, store=store)
    with associate(peer, store.settings, contexts, handlers, roles, spooled) as association:
        try:
            return _retrieve(association, peer, store.settings, study_uid, series, GET)
        finally:
            cast(SpooledMessages, association.dimse).discard_unfinished()


def move(store: Store, peer: Peer, study_uid: str, series: list[str]) -> str | None:
    """Have series sent to our port by C-MOVE. Returns what went wrong, if anything."""
    with associate(peer, store.settings, [build_context(MOVE)]) as association:
        return _retrieve(association, peer, store.settings, study_uid, series, MOVE)


def _retrieve(
    association: Association,
    peer: Peer,
    settings: Settings,
    study_uid: str,
    series: list[str],
    model: uid.UID,
) -> str | None:
    association.dimse_timeout = RETRIEVAL_PATIENCE * settings.peer_timeout_seconds
    problem = None
    for series_uid in series:
        keys = _identifier("SERIES", StudyInstanceUID=study_uid, SeriesInstanceUID=series_uid)
        if not association.is_established:
            return "it broke off the retrieval"
        if model == GET:
            replies = association.send_c_get(keys, GET, 1, _LOW_PRIORITY)
        else:
            replies = association.send_c_move(keys, settings.ae_title, MOVE, 1, _LOW_PRIORITY)
        *_, (last, _) = replies
        if last.get("Status") == _MOVE_DESTINATION_UNKNOWN:
            raise UserError(
                f"{peer.name} doesn't know where to send to {settings.ae_title}. "
                "Register our AE title, host and port there."
            )
        problem = problem or _problem(last)
    return problem


def _problem(reply: Dataset) -> str | None:
    if "Status" not in reply:
        return "it broke off the retrieval"
    if failed := reply.get("NumberOfFailedSuboperations"):
        return f"{failed} of its objects couldn't be sent"
    # 0xB000 with no failure means that some were stored with a warning.
    return None if reply.Status in (0, 0xB000) else f"it answered 0x{reply.Status:04X}"


def _identifier(level: str, **keys: str) -> Dataset:
    identifier = Dataset()
    if not all(value.isascii() for value in keys.values()):
        identifier.SpecificCharacterSet = "ISO_IR 192"
    for keyword, value in {"QueryRetrieveLevel": level, **keys}.items():
        setattr(identifier, keyword, value)
    return identifier
