from datetime import timedelta

from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import update

from service.settings import Destination, Limits, Settings
from service.store import jobs, workers
from service.store.database import Store
from service.store.health import read_health
from service.store.metrics import exposition
from service.store.tables.base import now
from service.store.tables.reports import Delivery
from service.store.tables.work import JobKind, Queue, Worker
from tests.support.programs import free_port
from tests.support.studies import add_study, seen

LONG_AGO = timedelta(minutes=5)


def beat(store, worked_at=None):
    with store.write() as session:
        workers.beat(session, "one", list(Queue), None, worked_at)


def samples(store):
    families = text_string_to_metric_families(exposition(store).decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_ready_needs_live_workers_and_room(any_store):
    assert "No worker" in read_health(any_store).problems[0]
    beat(any_store)
    assert read_health(any_store).ready
    full = Limits(free_disk_mb=1 << 40)
    any_store.settings = any_store.settings.model_copy(update={"limits": full})
    with any_store.write() as session:
        session.execute(update(Worker).values(seen_at=now() - LONG_AGO))
    no_worker, no_room = read_health(any_store).problems
    assert "No worker" in no_worker
    assert "disk" in no_room


def test_worker_that_beats_and_takes_nothing_is_not_healthy(any_store):
    with any_store.write() as session:
        for capture in (1, 2):
            jobs.request(session, JobKind.ANALYSE, capture, due_at=now() - LONG_AGO)
    beat(any_store, worked_at=now() - LONG_AGO)
    health = read_health(any_store)
    assert not health.progressing
    assert "analysis queue has stood still" in health.problems[0]

    beat(any_store, worked_at=now())
    assert read_health(any_store).ready

    beat(any_store, worked_at=now() - LONG_AGO)
    with any_store.write() as session:
        jobs.claim(session, Queue.ANALYSIS, "one", 60)
    analysis = read_health(any_store).queues[0]
    assert (analysis.depth, analysis.running, analysis.stalled) == (1, 1, False)
    assert analysis.oldest_due_seconds >= 300


def test_absent_pacs_shows_as_backlog_and_metrics_name_no_patient(any_store):
    pacs = Destination(name="Main PACS", ae_title="PACS", host="127.0.0.1", port=104)
    any_store.settings = any_store.settings.model_copy(update={"destinations": (pacs,)})
    add_study(any_store, seen(), seen())
    beat(any_store)
    with any_store.write() as session:
        session.execute(update(Delivery).values(error="It doesn't answer."))

    health, values = read_health(any_store), samples(any_store)

    assert health.ready
    assert health.destinations[0].last_error == "It doesn't answer."
    assert values["colosight_destination_backlog", "Main PACS"] == 1
    assert values[("colosight_captures_stored_total",)] == 2
    assert values["colosight_analysis_latency_seconds", "0.5"] > 0
    assert b"PHANTOM" not in exposition(any_store)


def test_metrics_say_so_when_the_database_is_away(tmp_path):
    url = f"postgresql://nobody@127.0.0.1:{free_port()}/none"
    store = Store(Settings(data_dir=tmp_path, database_url=url))
    assert samples(store) == {("colosight_database_up",): 0}
