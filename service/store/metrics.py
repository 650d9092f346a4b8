"""Prometheus metrics. They come from the database, so one scrape covers every worker."""

from collections.abc import Iterable, Iterator, Mapping
from statistics import median_high

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import exists, func, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from service.store import site
from service.store.database import Store
from service.store.health import Health, read_health
from service.store.tables.base import now
from service.store.tables.findings import Frame
from service.store.tables.reports import Report
from service.store.tables.studies import Capture, CaptureStatus, Study, StudyState

CONTENT_TYPE = CONTENT_TYPE_LATEST
BACKED_UP = "backed-up"
"""The site value that holds the Unix time of the last backup."""
_RECENT = 200


def exposition(store: Store) -> bytes:
    """The body of /metrics."""
    registry = CollectorRegistry()
    registry.register(_Site(store))
    return generate_latest(registry)


class _Site(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterable[Metric]:
        try:
            metrics = list(_health(read_health(self._store)))
            with self._store.read() as session:
                metrics += _work(session)
        except DBAPIError:
            metrics = []
        return [_gauge("database_up", "The database answers.", bool(metrics)), *metrics]


def _health(health: Health) -> Iterator[Metric]:
    yield _gauge("ready", "A capture sent now would be reported.", health.ready)
    for field, meaning in (
        ("depth", "Jobs that are due and that no worker holds."),
        ("running", "Jobs that a worker holds."),
        ("oldest_due_seconds", "How long the oldest due job has waited."),
        ("workers", "Live workers."),
        ("stalled", "Work waits and none moves."),
    ):
        values = {queue.name: getattr(queue, field) for queue in health.queues}
        yield _gauges(f"queue_{field}", meaning, "queue", values)
    for field, meaning in (
        ("backlog", "Reports that it has yet to take."),
        ("oldest_seconds", "The age of the oldest of those."),
        ("refused", "Reports that it refused, in whole or in part."),
    ):
        values = {peer.name: getattr(peer, field) for peer in health.destinations}
        yield _gauges(f"destination_{field}", meaning, "destination", values)
    yield _gauge("disk_free_bytes", "Free space on the spool's volume.", health.disk.free_bytes)
    yield _gauge("disk_total_bytes", "The size of the spool's volume.", health.disk.total_bytes)
    yield _gauges("weights_info", "The weights in force.", "digest", {health.weights or "": 1})


def _work(session: Session) -> Iterator[Metric]:
    # The highest id is a count that needs no scan.
    for name, column in (("captures", Capture.id), ("frames", Frame.id), ("reports", Report.id)):
        total = session.scalar(select(func.max(column))) or 0
        yield CounterMetricFamily(f"colosight_{name}_stored", f"All {name} ever stored.", total)

    unsettled = (StudyState.ANALYSING, StudyState.HELD, StudyState.FAILED)
    studies = {s.value: _count(session, Study, state=s) for s in unsettled}
    yield _gauges("studies", "Studies that have no current report.", "state", studies)
    unanalysed = (CaptureStatus.PENDING, CaptureStatus.HELD, CaptureStatus.FAILED)
    captures = {s.value: _count(session, Capture, status=s) for s in unanalysed}
    yield _gauges("captures", "Captures that aren't analysed.", "status", captures)

    pending = exists().where(Capture.study_id == Study.id, Capture.status == CaptureStatus.PENDING)
    due = select(func.min(Study.report_due_at)).where(Study.state == StudyState.ANALYSING, ~pending)
    overdue = max(0, (now() - (session.scalar(due) or now())).total_seconds())
    yield _gauge("report_overdue_seconds", "The longest that an analysed study is due.", overdue)

    recent = select(Frame.analysed_at, Capture.received_at).join(Capture)
    times = session.execute(recent.order_by(Frame.id.desc()).limit(_RECENT))
    if waits := sorted((end - start).total_seconds() for end, start in times):
        spread = {"0.5": median_high(waits), "0.95": waits[len(waits) * 95 // 100]}
        meaning = f"From arrival to findings, over the last {_RECENT} frames."
        yield _gauges("analysis_latency_seconds", meaning, "quantile", spread)

    backed_up = float(site.get(session, BACKED_UP) or 0)
    yield _gauge("backup_timestamp_seconds", "When the last backup ended, or 0.", backed_up)


def _count(session: Session, table: type[Study | Capture], **where: str) -> int:
    return session.scalar(select(func.count()).select_from(table).filter_by(**where)) or 0


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"colosight_{name}", meaning, float(value))


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"colosight_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], float(value))
    return family
