from sqlalchemy import delete

from service.actions.studies import explain as ask
from service.store.tables.studies import Patient
from service.store.tables.work import Queue
from tests.support.studies import add_study, seen, work
from workers.steps import explain


def test_an_explanation_is_drawn_once_it_is_asked_for(store):
    add_study(store, seen())
    assert ask(store, 1) is None
    work(store, queues=[Queue.UPKEEP])
    assert ask(store, 1).startswith(b"\x89PNG")


def test_no_picture_stays_of_a_patient_who_is_erased_while_it_is_drawn(store, monkeypatch):
    def draw(*_):
        with store.write() as session:
            session.execute(delete(Patient))
        return b"drawn"

    monkeypatch.setattr(explain, "_draw", draw)
    add_study(store, seen())
    ask(store, 1)
    work(store, queues=[Queue.UPKEEP])
    assert not list(store.spool.root.glob("*/*.png"))
