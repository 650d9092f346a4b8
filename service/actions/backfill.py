"""Pull past colonoscopies from the archive. They give evidence, and nothing of them is sent."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from enum import StrEnum

from service.dicom import query
from service.dicom.query import Archive, Found
from service.dicom.routing import names_colon
from service.errors import UserError
from service.settings import Peer
from service.store import pulls
from service.store.database import Store
from service.store.tables.studies import Edit

ENDOSCOPY = "ES"
ALSO_USED_BY_TOWERS = ("OT", "XC")

Advance = Callable[[int], None]


class Method(StrEnum):
    GET = "get"
    MOVE = "move"


@dataclass
class Tally:
    pulled: int = 0
    already_here: int = 0
    incomplete: dict[str, str] = field(default_factory=dict)
    """What went wrong, by study UID."""


def find_by_date(
    archive: Archive, first: date, last: date, modalities: Sequence[str], advance: Advance
) -> list[Found]:
    """Endoscopies that don't say they are something else, and others that say colonoscopy."""
    found: dict[str, Found] = {}
    trusted = {modality.upper() for modality in modalities} | {ENDOSCOPY}
    # A day at a time, since archives cut long answers short without saying so.
    for done in range((last - first).days + 1):
        day = f"{first + timedelta(days=done):%Y%m%d}"
        for modality in sorted(trusted.union(ALSO_USED_BY_TOWERS)):
            for study in archive.studies(StudyDate=day, ModalitiesInStudy=modality):
                colon, held = names_colon(study.description), set(study.modalities)
                if colon or (colon is None and trusted & held):
                    found.setdefault(study.uid, study)
        advance(done + 1)
    return list(found.values())


def find_by_accession(
    archive: Archive, accessions: Sequence[str], advance: Advance
) -> tuple[list[Found], list[str]]:
    """The studies, and the accession numbers that the archive doesn't know."""
    found: dict[str, Found] = {}
    unknown = []
    for done, accession in enumerate(accessions, 1):
        # An archive would read these characters as wildcards, or as a list.
        spellings = (
            () if set(accession) & set("*?\\") else dict.fromkeys((accession, accession.upper()))
        )
        matches = [
            study
            for spelling in spellings
            for study in archive.studies(AccessionNumber=spelling)
            if study.accession.casefold() == accession.casefold()
        ]
        found |= {study.uid: study for study in matches}
        unknown += [] if matches else [accession]
        advance(done)
    return list(found.values()), unknown


def choose_method(archive: Archive, peer: Peer, asked: Method | None) -> Method:
    """C-GET if it is offered, since it needs neither the service running nor a route back."""
    offered = [
        m
        for m, model in zip(Method, (query.GET, query.MOVE), strict=True)
        if model in archive.offers
    ]
    if usable := [method for method in offered if asked in (None, method)]:
        return usable[0]
    refused = f"C-{asked.upper()}" if asked else "both C-GET and C-MOVE"
    raise UserError(f"{peer.name} refused {refused}. Allow us to retrieve from it.")


def needed(store: Store, studies: Sequence[Found]) -> list[Found]:
    with store.read() as session:
        return [study for study in studies if pulls.is_needed(session, study.uid)]


def pull(
    store: Store, peer: Peer, studies: Sequence[Found], method: Method, who: str, advance: Advance
) -> Tally:
    """It may be stopped at any point: another run pulls what is missing."""
    wanted = needed(store, studies)
    tally = Tally(already_here=len(studies) - len(wanted))
    if wanted:
        with store.write() as session:
            session.add(Edit(who=who, what=f"Began a backfill of {len(wanted)} studies."))
    for done, study in enumerate(wanted, tally.already_here + 1):
        _wait_for_a_turn(store)
        if problem := _pull_study(store, peer, study.uid, method):
            tally.incomplete[study.uid] = problem
        else:
            tally.pulled += 1
        advance(done)
    return tally


def _wait_for_a_turn(store: Store) -> None:
    while True:
        with store.read() as session:
            if not pulls.live_work_is_running(session):
                break
        time.sleep(0.2)
    # Twice the watermark, so that a backfill never uses up the room for today's patients.
    if store.spool.free_bytes() < 2 * (store.settings.limits.free_disk_mb << 20):
        raise UserError(
            f"The disk of {store.settings.data_dir} is too full to go on. "
            "Make room, and run the same command again to resume."
        )


def _pull_study(store: Store, peer: Peer, study_uid: str, method: Method) -> str | None:
    with query.open_archive(peer, store.settings) as archive:
        series = archive.capture_series(study_uid)
    with store.write() as session:
        pulls.begin(session, study_uid, comes_to_port=bool(series) and method is Method.MOVE)
    retrieve = query.get if method is Method.GET else query.move
    if problem := retrieve(store, peer, study_uid, series) if series else None:
        return problem
    with store.write() as session:
        pulls.finish(session, study_uid)
    return None
