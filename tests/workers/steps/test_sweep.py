from datetime import timedelta

import pytest
from sqlalchemy import func, select, update

from colosight.demo import phantom
from service.actions.edits import SetDone, SetSize
from service.clinical.terms import Done
from service.settings import Destination
from service.store import jobs, pairing
from service.store.tables.base import now
from service.store.tables.findings import Finding, Frame, KeyFrame
from service.store.tables.reports import Delivery, DeliveryState, Report
from service.store.tables.studies import Capture, Study, StudyState
from service.store.tables.work import Job, JobKind, Queue
from tests.support.evidence import edit, report, tally
from tests.support.studies import add_study, captures, finding, receive, seen, work
from workers.steps import sweep as step


def sweep(store, **settings):
    store.settings = store.settings.model_copy(update=settings)
    with store.write() as session:
        jobs.request(session, JobKind.SWEEP, "site")
    work(store, queues=[Queue.UPKEEP])


def change(store, table, **values):
    with store.write() as session:
        session.execute(update(table).values(**values))


def age(store, days):
    change(store, Study, last_capture_at=now() - timedelta(days=days))


def spooled(store):
    return {path for path in store.spool.root.rglob("*") if path.is_file()}


def kept(store):
    """For each capture, whether its pixels are."""
    with store.read() as session:
        paths = session.scalars(select(Capture.path).order_by(Capture.id)).all()
    assert all(store.spool.has(path) for path in paths if path)
    return [path is not None for path in paths]


def sending(store):
    pacs = Destination.model_validate("PACS@127.0.0.1:104")
    store.settings = store.settings.model_copy(update={"destinations": (pacs,)})


def test_leftovers_go_once_they_are_old_and_named_files_stay(any_store, monkeypatch):
    store = any_store
    sending(store)
    pairing.pair(store)
    add_study(store, seen(finding()), seen())
    change(store, Frame, explanation=store.spool.write([b"drawn"], ".png")[0])
    wanted = spooled(store)
    store.spool.write([b"never committed"])
    (store.spool.incoming / "half").write_bytes(b"broken off")
    (store.spool.incoming / "folder").mkdir()
    (store.spool.incoming / "folder" / "frame.bmp").write_bytes(b"left")

    sweep(store)
    assert len(spooled(store) - wanted) == 3
    monkeypatch.setattr(step, "GRACE", timedelta(0))
    sweep(store)

    assert spooled(store) == wanted
    with store.read() as session:
        assert session.scalar(select(Job.due_at).filter_by(kind=JobKind.SWEEP)) > now()


def test_another_sites_spool_is_not_swept(store, monkeypatch):
    pairing.mark_spool(store, "of another database")
    [name] = store.spool.write([b"a capture that this database has no row for"])
    monkeypatch.setattr(step, "GRACE", timedelta(0))
    sweep(store)
    assert store.spool.has(name)


def test_pixels_stay_by_default_and_until_their_time(store):
    add_study(store, seen())
    age(store, 29)
    sweep(store)
    sweep(store, retention_days=30)
    assert kept(store) == [True]


def test_retention_keeps_findings_evidence_and_the_frames_of_lesions(any_store):
    store = any_store
    sending(store)
    shots = [seen(), seen(finding(0.02)), seen(finding(0.98, look=1)), seen(finding(0.6, look=2))]
    add_study(store, *shots, AccessionNumber="A1", ImageComments="sigmoid 4mm")
    left = add_study(store, seen(finding()), PatientID="OTHER")
    edit(store, left, SetDone(lesions=[1], done=Done.NOT_RESECTED))
    report(store, "A1,1,hyperplastic polyp", header="accession,lesion,histology")
    work(store)
    with store.write() as session:
        session.add_all(KeyFrame(capture_id=n, number=1, jpeg=b"", result={}) for n in (1, 2))
        session.get(Frame, 1).explanation = store.spool.write([b"drawn"], ".png")[0]
    change(store, Delivery, state=DeliveryState.DELIVERED)
    age(store, 31)
    evidence = tally(store)

    sweep(store, retention_days=30)

    assert kept(store) == [False, True, True, True, False]
    assert len(spooled(store)) == 3
    assert tally(store) == evidence != (0, 0)
    with store.read() as session:
        assert session.scalar(select(func.count(Finding.id))) == 4
        assert session.scalars(select(KeyFrame.capture_id)).all() == [2]

    # Its pixels are gone, and a correction must still reach the PACS.
    edit(store, left, SetSize(lesions=[1], size_mm=7))
    work(store)
    with store.read() as session:
        assert session.get(Study, left).state is StudyState.REPORTED
        latest = session.scalars(select(Report).order_by(Report.id.desc())).first()
        assert "7 mm" in latest.wording["lesions"][0]["place"]
        assert all(store.spool.has(result.path) for result in latest.results)


@pytest.mark.parametrize("state", sorted(set(DeliveryState) - {DeliveryState.DELIVERED}))
def test_retention_never_comes_before_delivery(store, state):
    sending(store)
    add_study(store, seen())
    change(store, Delivery, state=state)
    age(store, 400)
    before = spooled(store)
    sweep(store, retention_days=1)
    assert spooled(store) == before


def test_retention_spares_held_and_unreported_studies(store):
    [own] = captures()
    for dataset in (own, phantom.capture(StudyInstanceUID=own.StudyInstanceUID, PatientID="B")):
        receive(store, dataset)
    work(store)
    receive(store, captures()[0])
    age(store, 400)
    sweep(store, retention_days=1)
    assert kept(store) == [True, True, True]
