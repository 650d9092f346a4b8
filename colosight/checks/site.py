"""Checks of this machine: settings, folders, database, broker, weights and device."""

import errno
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import closing
from itertools import chain

import redis

from colosight.checks import Level, Note
from colosight.demo import phantom
from colosight.options import open_store
from models.findings import Status
from models.pipeline import Pipeline
from service.addresses import cannot_listen
from service.dicom import receive, tls
from service.media.pictures import ArrayPicture
from service.pathology.histology import Vocabulary
from service.settings import Settings
from service.store.database import SQLITE_FILE
from service.store.health import Health, read_health
from service.web import access


def check_settings(settings: Settings) -> Iterator[Note]:
    receive.check_exposure(settings)
    access.check_exposure(settings)
    tls.client_context(settings)
    Vocabulary(settings.synonyms)
    yield Note(Level.OK, "They are valid.")
    if not settings.destinations and not settings.shadow:
        yield Note(Level.WARNING, "No results will be sent. Add a [[destinations]] entry.")


def check_folder(settings: Settings) -> Iterator[Note]:
    folder = settings.data_dir
    nearest = next(path for path in chain([folder], folder.parents) if os.path.lexists(path))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        text = f"{nearest} can't be written: {error.strerror}. Fix that, or change data_dir."
        yield Note(Level.PROBLEM, text)
        return
    free_mb, floor = shutil.disk_usage(nearest).free >> 20, settings.limits.free_disk_mb
    if free_mb < floor:
        text = f"{free_mb:,} MiB are free, and captures are refused under {floor:,}. Make room."
        yield Note(Level.PROBLEM, text)
    else:
        yield Note(Level.OK, f"{folder} can be written, with {free_mb / 1024:,.1f} GiB free.")
    if nearest == folder and folder.stat().st_mode & 0o007:
        yield Note(Level.WARNING, f"Any user can open it. Run: chmod o-rwx {folder}")


def check_database(settings: Settings) -> Iterator[Note]:
    if health := _health(settings):
        yield Note(Level.OK, "PostgreSQL answers." if settings.database_url else "SQLite opens.")
        yield from _work(health)
    else:
        yield Note(Level.OK, "There is none yet. `colosight serve` creates it.")


def _health(settings: Settings) -> Health | None:
    if not (settings.database_url or os.path.lexists(settings.data_dir / SQLITE_FILE)):
        return None
    with closing(open_store(settings)) as store:
        return read_health(store)


def _is_running(health: Health | None) -> bool:
    return health is not None and any(worker.alive for worker in health.workers)


def _work(health: Health) -> Iterator[Note]:
    if _is_running(health):
        yield from (
            Note(Level.PROBLEM, f"{text} See the service's log.") for text in health.problems
        )
    for destination in health.destinations:
        if destination.last_error:
            counts = f"{destination.backlog} waiting and {destination.refused} refused"
            yield Note(Level.WARNING, f"Reports: {counts}. {destination.last_error}")


def check_broker(settings: Settings) -> Iterator[Note]:
    if not settings.broker_url:
        yield Note(Level.OK, "None is needed: `colosight serve` runs its own workers.")
        return
    seconds = settings.peer_timeout_seconds
    try:
        with redis.Redis.from_url(
            settings.broker_url, socket_timeout=seconds, socket_connect_timeout=seconds
        ) as client:
            client.ping()
    except (redis.RedisError, ValueError) as error:
        text = f"Redis doesn't answer: {str(error).rstrip('.')}. Start it, or check broker_url."
        yield Note(Level.PROBLEM, text)
    else:
        yield Note(Level.OK, "Redis answers.")


def check_ports(settings: Settings) -> Iterator[Note]:
    ports = {
        "dicom": (settings.dicom_host, settings.dicom_port),
        "http": (settings.http_host, settings.http_port),
    }
    if settings.dicom_port == settings.http_port:
        yield Note(Level.PROBLEM, "DICOM and HTTP have one port. Change dicom_port or http_port.")
    for name, (host, port) in ports.items():
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            socket.create_server((host, port), family=family).close()
        except OSError as error:
            if error.errno == errno.EADDRINUSE and _is_running(_health(settings)):
                yield Note(Level.OK, f"{host}:{port} is in use, and the service is running.")
                continue
            yield Note(Level.PROBLEM, cannot_listen(name, host, port, error))
        else:
            yield Note(Level.OK, f"{host}:{port} is free for {name.upper()}.")


def check_models(settings: Settings) -> Iterator[Note]:
    pipeline = Pipeline(settings.weights, settings.device, settings.cache_dir, settings.threads)
    [result] = pipeline.analyse([ArrayPicture(phantom.frame())])
    models = pipeline.model_set
    if result.status is Status.ANALYSED:
        yield Note(Level.OK, f"Weights {models.digest} analyse a test frame on {models.runtime}.")
    else:
        text = f"A test frame wasn't analysed: {result.reason}. Check the weights and the device."
        yield Note(Level.PROBLEM, text)
    if models.demonstration:
        yield Note(Level.OK, "CRCNet has demonstration weights, and every report says so.")
