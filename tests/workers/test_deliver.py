from contextlib import ExitStack
from datetime import timedelta

import pytest
from pydicom import uid
from sqlalchemy import select, update

from service.dicom.receive import Receiver
from service.store.deliveries import record_commitment
from service.store.tables.base import now
from service.store.tables.reports import Delivery, DeliveryState, Result
from service.store.tables.work import Job, JobKind, Queue
from tests.support.orthanc import Orthanc
from tests.support.pacs import ABORT, Pacs
from tests.support.programs import free_port, wait_for
from tests.support.stores import new_store
from tests.support.studies import add_study, captures, finding, receive, seen, work
from workers.steps import deliver as step
from workers.steps import registry

PENDING, AWAITING, DELIVERED, REFUSED, SUPERSEDED = DeliveryState


@pytest.fixture
def site(tmp_path):
    """Makes a store whose destinations are the given peers, or (peer, settings) pairs."""
    with ExitStack() as stack:

        def make(*peers, **settings):
            pairs = (peer if isinstance(peer, tuple) else (peer, {}) for peer in peers)
            destinations = [
                {"ae_title": peer.ae_title, "host": "127.0.0.1", "port": peer.port, **own}
                for peer, own in pairs
            ]
            defaults = {"quiet_seconds": 0, "dicom_port": free_port()}
            store = new_store(tmp_path, destinations=destinations, **(defaults | settings))
            stack.callback(store.close)
            return store

        yield make


@pytest.fixture
def pacs():
    with Pacs() as pacs:
        yield pacs


def deliver(store):
    """One round of attempts, as if every wait were over."""
    with store.write() as session:
        session.execute(update(Delivery).values(due_at=now()))
        session.execute(update(Job).filter_by(kind=JobKind.DELIVER).values(due_at=now()))
    attempts = len(deliveries(store))
    while attempts and registry.work_once(store, Queue.DELIVERIES, "test"):
        attempts -= 1


def deliveries(store):
    with store.read() as session:
        return session.scalars(select(Delivery).order_by(Delivery.id)).all()


def states(store):
    return [delivery.state for delivery in deliveries(store)]


def result_uids(store):
    with store.read() as session:
        return list(session.scalars(select(Result.uid).order_by(Result.id)))


def uids(datasets):
    return [dataset.SOPInstanceUID for dataset in datasets]


def rejected_by(note):
    named = (item for item in note.ContentSequence if "ReferencedSOPSequence" in item)
    return {item.ReferencedSOPSequence[0].ReferencedSOPInstanceUID for item in named}


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_each_destination_gets_its_own_kinds_once(site, pacs, database, request):
    url = request.getfixturevalue("postgres").new_database() if database != "sqlite" else None
    with Pacs(ae_title="RECORDS") as records:
        store = site(pacs, (records, {"results": ["pdf", "ko"]}), database_url=url)
        add_study(store, seen(finding()))
        deliver(store)
        deliver(store)
    assert states(store) == [DELIVERED] * 2
    assert sorted(uids(pacs.received + records.received)) == sorted(result_uids(store))
    assert {dataset.SOPClassUID for dataset in records.received} == {
        uid.EncapsulatedPDFStorage,
        uid.KeyObjectSelectionDocumentStorage,
    }
    with store.read() as session:
        assert not session.scalar(select(Job).filter_by(kind=JobKind.DELIVER))


def test_a_dead_destination_holds_up_no_other_and_gets_everything_later(site, pacs):
    dead = Pacs(ae_title="DEAD")
    store = site(dead, pacs, retry_seconds=30)
    add_study(store, seen())
    add_study(store, seen())
    for _ in range(16):
        deliver(store)
    assert sorted(uids(pacs.received)) == sorted(result_uids(store))
    waiting = [delivery for delivery in deliveries(store) if delivery.state is PENDING]
    assert ["nothing listens" in delivery.error for delivery in waiting] == [True, True]
    with store.read() as session:
        due_at = session.scalar(select(Job.due_at).filter_by(kind=JobKind.DELIVER))
    assert timedelta(seconds=20) < due_at - now() <= timedelta(seconds=30)
    with dead:
        deliver(store)
    assert sorted(uids(dead.received)) == sorted(result_uids(store))
    assert [(d.state, d.error) for d in deliveries(store)] == [(DELIVERED, None)] * 4


@pytest.mark.parametrize("answer", [0xA700, ABORT])
def test_a_study_that_keeps_failing_blocks_no_other(site, pacs, answer):
    pacs.answer = lambda dataset: answer if dataset.PatientID == "STUCK" else 0
    store = site(pacs)
    add_study(store, seen(), PatientID="STUCK")
    add_study(store, seen())
    work(store, queues=[Queue.DELIVERIES])
    assert states(store) == [PENDING, DELIVERED]


def test_a_retry_sends_only_what_is_missing(site, pacs):
    pacs.answer = lambda dataset: 0xA700 if dataset.Modality == "SR" else 0xB000
    store = site(pacs)
    add_study(store, seen(finding()))
    deliver(store)
    assert "out of resources" in deliveries(store)[0].error
    pacs.answer = lambda dataset: 0
    deliver(store)
    assert sorted(uids(pacs.received)) == sorted(result_uids(store))
    assert states(store) == [DELIVERED]


def test_a_refusal_is_recorded_and_the_rest_is_sent(site):
    with Pacs(refuse=[uid.ComprehensiveSRStorage]) as pacs:
        store = site(pacs)
        add_study(store, seen(finding()))
        deliver(store)
    [delivery] = deliveries(store)
    assert (delivery.state, len(delivery.stored)) == (REFUSED, len(result_uids(store)) - 1)
    assert "refused Comprehensive SR" in delivery.error


def test_an_unexplained_failure_is_a_refusal_only_once_it_lasts(site, pacs):
    pacs.answer = lambda dataset: 0xC000
    store = site(pacs)
    add_study(store, seen())
    history = []
    for _ in range(5):
        deliver(store)
        history += states(store)
    assert history == [PENDING] * 4 + [REFUSED]


def test_a_result_that_has_left_the_spool_is_said_to_be_gone(site, pacs):
    store = site(pacs)
    add_study(store, seen())
    with store.read() as session:
        store.spool.remove(session.scalar(select(Result.path).filter_by(kind="sr")))
    deliver(store)
    assert states(store) == [REFUSED]
    assert "no longer in the spool" in deliveries(store)[0].error
    assert pacs.received


def test_only_the_latest_revision_goes_out_after_an_outage(site, pacs):
    store = site((pacs, {"reject_superseded": True}))
    for dataset in captures(2):
        receive(store, dataset)
        work(store)
    deliver(store)
    assert states(store) == [SUPERSEDED, DELIVERED]
    assert len(pacs.datasets(Modality="SR")) == 1
    assert not pacs.datasets(Modality="KO")


def test_a_waiting_report_isnt_sent_once_its_study_is_held(site, pacs):
    store = site(pacs)
    first, second = captures(2)
    receive(store, first)
    work(store)
    second.PatientID = "SOMEONE-ELSE"
    receive(store, second)
    deliver(store)
    assert (states(store), pacs.offered) == ([SUPERSEDED], [])


def test_a_rejection_note_follows_the_new_revision_where_it_is_wanted(site, pacs):
    with Pacs(ae_title="PLAIN") as plain:
        store = site((pacs, {"reject_superseded": True}), plain)
        first, second = captures(2)
        receive(store, first)
        work(store)
        deliver(store)
        superseded = uids(pacs.received)
        receive(store, second)
        work(store)
        deliver(store)
    assert rejected_by(pacs.received[-1]) == set(superseded)
    assert not plain.datasets(Modality="KO")


def test_a_revision_that_is_replaced_on_its_way_is_rejected_too(site, pacs):
    def revise_meanwhile(_):
        if late:
            receive(store, late.pop())
            work(store)
        return 0

    store = site((pacs, {"reject_superseded": True}))
    first, *late = captures(2)
    receive(store, first)
    work(store)
    superseded, pacs.answer = result_uids(store), revise_meanwhile
    deliver(store)
    deliver(store)
    assert states(store) == [SUPERSEDED, DELIVERED]
    [note] = pacs.datasets(Modality="KO")
    assert rejected_by(note) == set(superseded)


def test_a_report_that_cant_be_checked_blocks_no_other(site, pacs, monkeypatch):
    store = site(pacs)
    add_study(store, seen())
    add_study(store, seen())
    monkeypatch.setattr(step, "still_stands", lambda _, report_id: 1 / (report_id - 1))
    deliver(store)
    assert states(store) == [PENDING, DELIVERED]


def test_a_loss_that_is_told_during_an_attempt_is_made_good(site, pacs, monkeypatch):
    def told_of_a_loss(*_):
        [asked] = deliveries(store)
        with store.write() as session:
            record_commitment(session, asked.transaction_uid, asked.stored[1:], store.settings)
        return True

    store = site((pacs, {"commitment": True}))
    add_study(store, seen())
    monkeypatch.setattr(step, "request_commitment", lambda *_: None)
    deliver(store)
    monkeypatch.setattr(step, "still_stands", told_of_a_loss)
    deliver(store)
    assert states(store) == [PENDING]


def test_what_isnt_committed_is_sent_again(site):
    with Pacs(commits=lambda instance: instance not in lost) as pacs:
        store = site((pacs, {"commitment": True}))
        add_study(store, seen())
        lost = result_uids(store)[:1]
        deliver(store)
        assert states(store) == [PENDING]
        again = lost.pop()
        deliver(store)
    assert [(d.state, d.error) for d in deliveries(store)] == [(DELIVERED, None)]
    assert uids(pacs.received) == [*result_uids(store), again]


def test_orthanc_commits_on_a_new_association_and_is_asked_until_it_can(site):
    with Orthanc() as orthanc:
        store = site((orthanc, {"commitment": True}))
        orthanc.know("COLOSIGHT", store.settings.dicom_port)
        add_study(store, seen())
        deliver(store)
        assert states(store) == [AWAITING]
        receiver = Receiver(store)
        try:
            deliver(store)
            wait_for(lambda: states(store) == [DELIVERED], 20)
        finally:
            receiver.stop()


def test_a_destination_without_commitment_says_so(site, pacs):
    store = site((pacs, {"commitment": True}))
    add_study(store, seen())
    deliver(store)
    assert states(store) == [REFUSED]
    assert "set commitment = false" in deliveries(store)[0].error
    assert uids(pacs.received) == result_uids(store)
