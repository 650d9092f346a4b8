"""Processes of the embedded service die or hang in the middle of a study, and nothing is lost."""

import os
import subprocess
from collections import defaultdict

import psutil
import pytest
from sqlalchemy import select

from colosight.demo import phantom
from service.store.tables.reports import Delivery, DeliveryState, Report
from service.store.tables.studies import Capture, CaptureStatus
from service.store.tables.work import Job
from tests.support.pacs import SILENCE, Pacs
from tests.support.programs import wait_for
from tests.support.service import Service, save, storescu_command


@pytest.fixture(scope="module")
def pictures():
    return [phantom.frame(seed, [phantom.ADENOMA] if seed % 3 == 0 else []) for seed in range(6)]


def rows(service, query):
    with service.store.read() as session:
        return session.scalars(query).all()


def delivered_sources(service):
    latest = select(Report.wording).join(Delivery).order_by(Report.revision.desc())
    wordings = rows(service, latest.where(Delivery.state == DeliveryState.DELIVERED))
    return {source["uid"]: source["analysed"] for w in wordings[:1] for source in w["sources"]}


def test_kill_9_loses_no_acknowledged_capture_and_sends_no_revision_twice(tmp_path, pictures):
    datasets = phantom.study(pictures * 10)
    with Pacs() as pacs, Service(tmp_path, destinations=[pacs.address]) as service:
        files = save(datasets, tmp_path / "study")
        children = [service.wait_until_ready().child(r) for r in ("analysis", "results", "web")]
        sender = subprocess.Popen(
            storescu_command(service.dicom_port, files, "-v"), stderr=subprocess.PIPE, text=True
        )
        answers = (line for line in sender.stderr if "Store Response (Success)" in line)
        acknowledged = sum(1 for _ in zip(range(20), answers, strict=False))
        service.kill()
        acknowledged += sum(1 for _ in answers)
        assert sender.wait() != 0
        assert 20 <= acknowledged < len(datasets)
        assert psutil.wait_procs(children, timeout=10)[1] == [] or all(
            child.status() == psutil.STATUS_ZOMBIE for child in children if child.is_running()
        )

        # And again in the middle of the delivery, once the PACS has taken part of it.
        pacs.answer = lambda _: 0 if len(pacs.received) < 2 else SILENCE
        service.start().wait_for(lambda: len(pacs.offered) > 2)
        service.kill()
        pacs.answer = lambda _: 0
        reported = service.start().wait_for(lambda: delivered_sources(service))

    assert all(reported[dataset.SOPInstanceUID] for dataset in datasets[:acknowledged])
    uids = defaultdict(set)
    for result in pacs.offered:
        uids[result.Modality, result.SeriesDescription, result.InstanceNumber].add(
            result.SOPInstanceUID
        )
    assert len(pacs.offered) > len(uids)
    assert {len(found) for found in uids.values()} == {1}


def test_capture_that_hangs_its_worker_fails_alone_and_the_study_is_reported(tmp_path, pictures):
    datasets = phantom.study(pictures[:3])
    with Pacs() as pacs, Service(tmp_path, destinations=[pacs.address], lease_seconds=2) as service:
        service.child("analysis").suspend()
        service.push(datasets)
        # Whoever opens a pipe that nobody writes to waits for ever.
        poison = service.store.spool.path(rows(service, select(Capture.path).order_by("id"))[1])
        poison.unlink()
        os.mkfifo(poison)
        service.child("analysis").resume()

        reported = service.wait_for(lambda: delivered_sources(service))
        [failed] = rows(service, select(Capture).filter_by(status=CaptureStatus.FAILED))

    assert [reported[dataset.SOPInstanceUID] for dataset in datasets] == [True, False, True]
    assert "crashed or hung" in failed.reason


def test_workers_that_die_are_replaced(tmp_path, pictures):
    datasets = phantom.study(pictures * 5)
    with Pacs() as pacs, Service(tmp_path, destinations=[pacs.address]) as service:
        service.wait_until_ready().push(datasets)
        wait_for(lambda: rows(service, select(Job.id).where(Job.lease.is_not(None))), every=0.005)
        service.child("analysis").kill()
        service.child("results").kill()

        reported = service.wait_for(lambda: delivered_sources(service))
    assert list(reported.values()) == [True] * len(datasets)
