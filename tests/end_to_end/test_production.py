"""One site on PostgreSQL and Redis, with two workers, through what a hospital does to it."""

import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest
from pydicom.uid import JPEGBaseline8Bit, VLEndoscopicImageStorage
from pynetdicom import AE
from sqlalchemy import select

from models.weights import Network, open_set, write_weights
from service.store.health import read_health
from service.store.tables.work import Job, JobKind
from tests.support.hospital import Hospital
from tests.support.service import Service, save, storescu


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    settings = {"log_level": "debug", "log_json": True}
    with Hospital(tmp_path_factory.mktemp("hospital"), workers=2, **settings) as hospital:
        yield hospital


@pytest.fixture
def hospital(running):
    """Whatever a test did, every promise holds after it, and no log names a patient."""
    yield running
    running.settle()
    assert running.breaches() == []
    assert [word for word in ("MRN-", "Vantongeren", "Ysolde") if word in running.logs()] == []


def send_and_wait(hospital, captures=2):
    datasets = hospital.study(captures)
    hospital.send(datasets)
    hospital.service.wait_for(lambda: hospital.reported(datasets[0].StudyInstanceUID), 60)


def ready_status(hospital):
    try:
        with build_opener(ProxyHandler({})).open(f"{hospital.service.url}/health/ready") as answer:
            return answer.status
    except HTTPError as error:
        return error.code


def refusal(worker):
    with worker:
        assert worker.process.wait(90) == 1
    assert "Traceback" not in worker.log.read_text()
    return worker.log.read_text()


def analysing(hospital):
    with hospital.store.read() as session:
        return set(session.scalars(select(Job.worker).filter_by(kind=JobKind.ANALYSE))) - {None}


def test_workers_share_one_study(hospital):
    send_and_wait(hospital, 40)

    def worked():
        workers = read_health(hospital.store).workers
        return sum("analysis" in w.queues and bool(w.worked_at) for w in workers)

    hospital.service.wait_for(lambda: worked() == 2, 15)
    assert ready_status(hospital) == 200


def test_32_associations_at_once_are_all_served(hospital):
    all_open = threading.Barrier(32)

    def send(datasets):
        caller = AE("ROOM")
        caller.add_requested_context(VLEndoscopicImageStorage, JPEGBaseline8Bit)
        link = caller.associate("127.0.0.1", hospital.service.dicom_port, ae_title="COLOSIGHT")
        all_open.wait(60)
        statuses = [link.send_c_store(dataset).Status for dataset in datasets]
        link.release()
        hospital.acknowledge(datasets)
        return statuses

    # In pairs, so that two associations race to make each study.
    halves = [[dataset] for _ in range(16) for dataset in hospital.study(2)]
    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(send, halves)) == [[0]] * 32


def test_work_goes_on_after_redis_is_flushed_and_restarted(hospital):
    hospital.send(hospital.study(6))
    hospital.redis.flush()
    send_and_wait(hospital)
    hospital.redis.stop()
    hospital.send(hospital.study())
    hospital.redis.start()
    send_and_wait(hospital)


def test_captures_are_refused_while_postgresql_is_away_and_work_resumes(hospital):
    hospital.send(hospital.study(12))
    hospital.postgres.stop()
    try:
        refused = hospital.study(1)
        files = save(refused, hospital.folder / "refused")
        assert "OutOfResources" in storescu(hospital.service.dicom_port, files, "-v").stdout
        assert ready_status(hospital) == 503
    finally:
        hospital.postgres.start()
    hospital.send(refused)


def test_pacs_that_was_away_gets_everything(hospital):
    hospital.pacs.stop()
    try:
        for _ in range(4):
            hospital.send(hospital.study())
        hospital.service.wait_for(lambda: read_health(hospital.store).destinations[0].backlog == 4)
        assert read_health(hospital.store).destinations[0].last_error
        # Analysis and reports didn't wait for it.
        assert ready_status(hospital) == 200
    finally:
        hospital.pacs.start()


def test_sigterm_lets_a_worker_finish_its_batch(hospital):
    for worker in hospital.workers:
        worker.child("analysis").suspend()
    hospital.send(hospital.study(60))
    leaving, staying = (worker.child("analysis") for worker in hospital.workers)
    name = leaving.cmdline()[-1]
    leaving.resume()
    hospital.service.wait_for(lambda: name in analysing(hospital))

    assert hospital.workers[0].stop(signal.SIGTERM) == 0

    with hospital.store.read() as session:
        left = session.execute(select(Job.starts, Job.lease).filter_by(kind=JobKind.ANALYSE)).all()
    staying.resume()
    hospital.workers[0].start()
    assert set(left) == {(0, None)}
    assert name not in [worker.name for worker in read_health(hospital.store).workers]


def test_sigterm_lets_an_open_association_finish(hospital):
    caller, datasets = AE("ROOM"), hospital.study(1)
    caller.add_requested_context(VLEndoscopicImageStorage, JPEGBaseline8Bit)
    link = caller.associate("127.0.0.1", hospital.service.dicom_port, ae_title="COLOSIGHT")
    hospital.service.process.terminate()
    time.sleep(1)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", hospital.service.dicom_port))
    assert link.send_c_store(datasets[0]).Status == 0
    hospital.acknowledge(datasets)
    link.release()
    assert hospital.service.process.wait(15) == 0
    hospital.service.start()


def test_worker_with_other_weights_is_refused(hospital, tmp_path):
    light = open_set()[Network.LIGHT]
    card = replace(light.card, thresholds={"enhanced": 0.123})
    write_weights(tmp_path / Network.LIGHT.file_name, card, light.tensors())
    assert "and the site's are" in refusal(hospital.service.worker(weights=tmp_path))


def test_worker_with_another_spool_is_refused(hospital, tmp_path):
    assert "not the data folder" in refusal(hospital.service.worker(data_dir=tmp_path))


def test_worker_without_its_gpu_is_refused(hospital):
    assert "cuda:63 was asked for" in refusal(hospital.service.worker(device="cuda:63"))


def test_serve_without_its_database_url_is_refused(hospital, tmp_path):
    """Or it would sweep away every file, since an empty database names none."""
    (tmp_path / "site/spool").mkdir(parents=True)
    (tmp_path / "site/spool/site").write_text(hospital.store.spool.path("site").read_text())
    assert "database_url" in Service(tmp_path).run("serve", check=False).stderr


def test_running_site_is_backed_up_restored_moved_and_erased_from(hospital, postgres, tmp_path):
    datasets = hospital.study(4)
    hospital.send(datasets)
    hospital.settle()
    show = ("study", "show", datasets[0].StudyInstanceUID)
    hospital.service.run("backup", tmp_path / "backup")
    copy = Service(tmp_path / "copy", destinations=[hospital.pacs.address])
    copy.run("restore", tmp_path / "backup")
    assert copy.run(*show).stdout == hospital.service.run(*show).stdout

    url = postgres.new_database()
    copy.run("move", url)
    copy.environment["COLOSIGHT_DATABASE_URL"] = url
    assert copy.run(*show).stdout == hospital.service.run(*show).stdout
    assert "Erased. Studies: 1." in copy.run("erase", datasets[0].PatientID, "--yes").stdout
    assert "No study" in copy.run(*show, check=False).stderr
