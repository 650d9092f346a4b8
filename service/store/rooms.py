"""Which procedure rooms have a live view open. Their captures are assessed as they are analysed."""

import time

from sqlalchemy import delete
from sqlalchemy.orm import Session

from service.store import site
from service.store.database import Store
from service.store.tables.studies import Study
from service.store.tables.work import SiteValue

_LAPSE_SECONDS = 120


def watch(store: Store, room: str) -> None:
    with store.read() as session:
        if _unseen_for(session, room) < _LAPSE_SECONDS / 2:
            return
    with store.write() as session:
        # Times in seconds have equally many digits, so they compare as text.
        lapsed = SiteValue.value < str(time.time() - _LAPSE_SECONDS)
        session.execute(delete(SiteValue).where(SiteValue.name.startswith("watched:"), lapsed))
        site.put(session, f"watched:{room}", str(time.time()))


def is_watched(session: Session, study: Study) -> bool:
    rooms = {study.sender, study.station} - {""}
    return any(_unseen_for(session, room) < _LAPSE_SECONDS for room in rooms)


def _unseen_for(session: Session, room: str) -> float:
    return time.time() - float(site.get(session, f"watched:{room}") or 0)
