import pytest
from sqlalchemy import select, update

from colosight.demo import phantom
from service.actions.studies import end_procedure, retry
from service.settings import Settings
from service.store.database import Store
from service.store.standing import standing
from service.store.tables.base import now
from service.store.tables.studies import Study
from service.store.tables.work import Job, JobKind, Queue
from tests.support.pacs import Pacs
from tests.support.stores import new_store
from tests.support.studies import (
    ScriptedPipeline,
    add_study,
    captures,
    finding,
    receive,
    seen,
    work,
)
from workers.startup import take_charge
from workers.steps import registry, report

DELIVER = {"queues": [Queue.DELIVERIES]}


@pytest.fixture
def pacs():
    with Pacs() as pacs:
        yield pacs


@pytest.fixture
def site(tmp_path, pacs):
    return new_store(tmp_path, destinations=[pacs.address])


def deliveries(store):
    with store.read() as session:
        reports = session.get(Study, 1).reports
        return [[delivery.state for delivery in report.deliveries] for report in reports]


def sentences(store):
    with store.read() as session:
        return " ".join(standing(session, session.get(Study, 1), store.settings))


def run_out(store, **options):
    """Work until no job is left, without waiting out the pauses between tries."""
    for _ in range(10):
        with store.write() as session:
            session.execute(update(Job).values(due_at=now()))
        work(store, **options)


def test_report_waits_for_every_capture(site):
    for dataset in captures(9):
        receive(site, dataset)
    registry.work_once(site, Queue.ANALYSIS, "test", ScriptedPipeline())
    retry(site, 1, "admin")
    work(site, queues=[Queue.REPORTS])

    assert deliveries(site) == []
    assert "Captures waiting for analysis: 1. No analysis worker is running." in sentences(site)


def test_revision_that_a_late_capture_overtakes_is_never_sent(site, pacs):
    first, late = captures(2)
    receive(site, first)
    work(site)
    receive(site, late)
    work(site, **DELIVER)
    assert pacs.received == []

    work(site, seen(finding(0.9)))
    work(site, **DELIVER)
    assert deliveries(site) == [["superseded"], ["delivered"]]


def test_revision_held_back_goes_out_after_all_if_nothing_changed(site):
    add_study(site, seen())
    end_procedure(site, 1, "doctor")
    work(site, **DELIVER)
    assert deliveries(site) == [["superseded"]]

    work(site)
    work(site, **DELIVER)
    assert deliveries(site) == [["delivered"]]


def test_report_of_a_study_that_is_now_held_is_not_sent(site, pacs):
    first, second = captures(2)
    second.PatientID = "OTHER"
    receive(site, first)
    work(site)
    receive(site, second)
    work(site, queues=list(Queue))

    assert pacs.received == []
    assert sentences(site).startswith("Held. A capture names another patient")


def test_capture_that_arrives_while_the_report_is_drawn_is_in_it(site, monkeypatch):
    first, *late = captures(2)
    build = report.build_results

    def build_while_one_arrives(*arguments, **options):
        if late:
            receive(site, late.pop())
        return build(*arguments, **options)

    monkeypatch.setattr(report, "build_results", build_while_one_arrives)
    receive(site, first)
    work(site)

    with site.read() as session:
        [only] = session.get(Study, 1).reports
        assert len(only.wording["sources"]) == 2
        assert len(list(site.spool.root.glob("*/*"))) == 2 + len(only.results)


def test_live_study_is_reported_when_its_procedure_ends(tmp_path):
    store = new_store(tmp_path, callers=[{"ae_title": "TOWER", "live": True}])
    add_study(store, seen(finding()), sender="TOWER")
    with store.read() as session:
        assert (session.get(Study, 1).lesion_count, deliveries(store)) == (1, [])

    end_procedure(store, 1, "doctor")
    work(store)
    assert deliveries(store) == [[]]


def test_shadow_site_sends_nothing_even_once_it_is_out_of_shadow(tmp_path, pacs):
    add_study(new_store(tmp_path, destinations=[pacs.address], shadow=True), seen(finding()))
    store = new_store(tmp_path, destinations=[pacs.address])
    retry(store, 1, "admin")
    work(store, queues=list(Queue))

    assert (deliveries(store), pacs.received) == ([[]], [])


def test_results_for_a_mistyped_port_go_to_the_corrected_one(tmp_path, pacs):
    add_study(new_store(tmp_path, destinations=["PACS@127.0.0.1:1"]), seen(finding()))
    store = Store(Settings(data_dir=tmp_path, destinations=[pacs.address]))
    with take_charge(store, "scripted"):
        work(store, queues=[Queue.DELIVERIES, Queue.REPORTS])

    assert deliveries(store) == [["superseded", "delivered"]]
    with store.read() as session:
        assert session.scalar(select(Job).filter_by(kind=JobKind.DELIVER)) is None


@pytest.mark.parametrize(("kind", "modality"), [("sr", "SR"), ("pdf", "DOC")])
def test_waiting_report_goes_out_as_the_kind_now_wanted(site, tmp_path, pacs, kind, modality):
    add_study(site, seen())
    to = site.settings.destinations[0].model_dump() | {"results": [kind]}
    store = Store(Settings(data_dir=tmp_path, destinations=[to]))
    with take_charge(store, "scripted"):
        work(store, queues=[Queue.DELIVERIES, Queue.REPORTS])

    assert deliveries(store) == [["delivered"]]
    assert [dataset.Modality for dataset in pacs.received] == [modality]


def test_going_into_shadow_holds_back_what_was_waiting(site, tmp_path, pacs):
    add_study(site, seen())
    store = Store(Settings(data_dir=tmp_path, destinations=[pacs.address], shadow=True))
    with take_charge(store, "scripted"):
        work(store, queues=[Queue.DELIVERIES, Queue.REPORTS])

    assert (deliveries(store), pacs.offered) == ([["superseded"]], [])
    assert "in shadow" in sentences(store)


def test_retry_sends_to_a_destination_that_was_set_later(tmp_path, pacs):
    add_study(store := new_store(tmp_path), seen(finding()))
    assert "No destination was set" in sentences(store)
    retry(store := new_store(tmp_path, destinations=[pacs.address]), 1, "admin")
    work(store, queues=list(Queue))

    assert deliveries(store) == [["delivered"]]
    assert {dataset.Modality for dataset in pacs.received} >= {"SR", "PR"}


def test_capture_that_keeps_raising_fails_alone_and_a_retry_revives_it(site):
    class Choking(ScriptedPipeline):
        def analyse(self, pictures, **options):
            if any(picture.width == 320 for picture in pictures):
                raise RuntimeError
            return super().analyse(pictures, **options)

    good, also_good = captures(2)
    poison = phantom.capture(phantom.frame(size=(320, 180)), StudyInstanceUID=good.StudyInstanceUID)
    for dataset in (good, poison, also_good):
        receive(site, dataset)
    run_out(site, pipeline=Choking())

    def statuses():
        with site.read() as session:
            return [capture.status for capture in session.get(Study, 1).captures]

    assert (statuses(), len(deliveries(site))) == (["analysed", "failed", "analysed"], 1)
    retry(site, 1, "admin")
    work(site)
    assert (statuses(), len(deliveries(site))) == (["analysed"] * 3, 2)


def test_report_that_cannot_be_built_shows_as_failed(site, monkeypatch):
    monkeypatch.setattr(report, "build_results", lambda *_, **__: 1 / 0)
    add_study(site, seen())
    run_out(site)

    assert sentences(site).startswith("No report")
    with site.read() as session:
        assert session.scalar(select(Job).filter_by(kind=JobKind.REPORT)) is None
