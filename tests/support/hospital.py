"""A whole site of either size with its PACS, and an account of what should have reached that."""

import re
from collections import defaultdict
from contextlib import ExitStack, closing
from functools import cache
from hashlib import sha256
from typing import NamedTuple

import psutil
from sqlalchemy import func, select

from colosight.demo import phantom
from service.store.health import read_health
from service.store.tables.reports import Delivery, DeliveryState, Report
from service.store.tables.studies import Capture, CaptureStatus, Study, StudyState
from tests.support.pacs import Pacs
from tests.support.servers import Postgres, Redis
from tests.support.service import Service

SIZE = (480, 270)


@cache
def _picture(number):
    polyps = [[], [phantom.ADENOMA], [], [phantom.HYPERPLASTIC]][number % 4]
    return phantom.frame(number, polyps, size=SIZE)


class Arrival(NamedTuple):
    """What the account needs of one object that the PACS stored."""

    uid: str
    study: str
    patient: tuple[str, str]
    place: tuple[int, int]
    """Its series and instance numbers, which follow from its revision and its kind."""
    revision: int
    digest: str
    evidence: frozenset[str]


class Hospital(ExitStack):
    """`with Hospital(folder, workers=2)`. With no `workers`, it is the embedded size."""

    def __init__(self, folder, workers=0, **settings):
        super().__init__()
        self.folder, self.worker_count, self.settings = folder, workers, settings
        self.patients, self.acknowledged, self.arrivals = {}, defaultdict(set), []

    def __enter__(self):
        with ExitStack() as stack:
            self.pacs = stack.enter_context(Pacs(self._note))
            settings = {"destinations": [self.pacs.address], "retry_seconds": 1, "device": "cpu"}
            if self.worker_count and "broker_url" not in self.settings:
                self.postgres = stack.enter_context(Postgres())
                self.redis = stack.enter_context(Redis())
                settings |= {"database_url": self.postgres.new_database(), "threads": 1}
                settings |= {"broker_url": self.redis.url}
            self.service = stack.enter_context(Service(self.folder, **settings | self.settings))
            self.store = stack.enter_context(closing(self.service.store))
            self.workers = [
                stack.enter_context(self.service.worker()) for _ in range(self.worker_count)
            ]
            self.wait_until_ready()
            self.push(stack.pop_all())
        return self

    def wait_until_ready(self):
        def ready():
            health = read_health(self.store)
            return health.ready and health.queues[0].workers >= self.worker_count

        self.service.wait_until_ready().wait_for(ready)

    def study(self, captures=2, **attributes):
        """A study of a new patient."""
        number = len(self.patients)
        patient = {"PatientID": f"MRN-{number:05}", "PatientName": f"Vantongeren{number}^Ysolde"}
        pictures = (_picture((number + index) % 8) for index in range(captures))
        datasets = phantom.study(pictures, **patient, AccessionNumber=f"ACC{number}", **attributes)
        self.patients[datasets[0].StudyInstanceUID] = tuple(patient.values())
        return datasets

    def send(self, datasets):
        self.service.push(datasets)
        self.acknowledge(datasets)

    def acknowledge(self, datasets):
        for dataset in datasets:
            self.acknowledged[dataset.StudyInstanceUID].add(dataset.SOPInstanceUID)

    def reported(self, study_uid):
        """Whether the PACS has an SR that accounts for each acknowledged capture."""
        wanted = self.acknowledged[study_uid]
        return any(a.study == study_uid and wanted <= a.evidence for a in reversed(self.arrivals))

    def settle(self, seconds=120):
        """Wait until nothing is left to do."""
        open_ones = (
            select(Study.id).filter_by(state=StudyState.ANALYSING),
            select(Delivery.id).filter_by(state=DeliveryState.PENDING),
        )

        def idle():
            with self.store.read() as session:
                return not session.scalar(select(open_ones[0].exists() | open_ones[1].exists()))

        self.service.wait_for(idle, seconds)

    def breaches(self):
        """Each broken promise, as the PACS and then the database show it."""
        found = [f"{uid} lacks a report" for uid in self.acknowledged if not self.reported(uid)]
        uids, contents = defaultdict(set), defaultdict(set)
        for arrival in self.arrivals:
            uids[arrival.study, arrival.revision, arrival.place].add(arrival.uid)
            contents[arrival.uid].add(arrival.digest)
            if self.patients.get(arrival.study) != arrival.patient:
                found.append(f"{arrival.uid} has the wrong patient")
            if arrival.evidence - self.acknowledged[arrival.study]:
                found.append(f"{arrival.uid} reports on a capture of another study")
        found += [f"{place} came under two UIDs" for place, some in uids.items() if len(some) > 1]
        found += [f"{uid} came with two contents" for uid, c in contents.items() if len(c) > 1]

        with self.store.read() as session:
            latest = select(func.max(Report.id)).group_by(Report.study_id)
            for report in session.scalars(select(Report).where(Report.id.in_(latest))):
                found += [f"{r.uid} never came" for r in report.results if r.uid not in contents]
            for capture in session.scalars(select(Capture)):
                if capture.status not in (CaptureStatus.ANALYSED, CaptureStatus.SKIPPED):
                    found.append(f"{capture.uid} is {capture.status}: {capture.reason}")
                if not self.store.spool.has(capture.path):
                    found.append(f"{capture.uid} has no file")
        return found

    def processes(self):
        """Each of the site's own, as psutil has it."""
        parents = [psutil.Process(p.process.pid) for p in (self.service, *self.workers)]
        return [*parents, *(child for parent in parents for child in parent.children())]

    def cpu_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in self.processes())

    def logs(self):
        return "".join(path.read_text() for path in sorted(self.folder.glob("*.log")))

    def _note(self, dataset):
        """Keeps a few facts and drops the object, so that a long run doesn't fill the memory."""
        self.pacs.offered.clear()
        self.pacs.received.clear()
        listed = dataset.get("CurrentRequestedProcedureEvidenceSequence", [])
        series = [one for study in listed for one in study.ReferencedSeriesSequence]
        evidence = {i.ReferencedSOPInstanceUID for one in series for i in one.ReferencedSOPSequence}
        values = [element.value for element in dataset.iterall() if element.VR != "SQ"]
        digest = sha256(b"".join(v if isinstance(v, bytes) else str(v).encode() for v in values))
        self.arrivals.append(
            Arrival(
                uid=dataset.SOPInstanceUID,
                study=dataset.StudyInstanceUID,
                patient=(dataset.PatientID, str(dataset.PatientName)),
                place=(int(dataset.SeriesNumber), int(dataset.InstanceNumber)),
                revision=int(re.search(r"rev (\d+)", dataset.SeriesDescription)[1]),
                digest=digest.hexdigest(),
                evidence=frozenset(evidence),
            )
        )
        return 0
