"""The Celery app. Its one task carries a queue's name, and finds the work in the job table."""

import ssl
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from celery import Celery

from service.settings import Settings
from service.store.tables.work import Queue

TASK = "colosight.work"


def make_app(settings: Settings, work: Callable[[Queue], None]) -> Celery:
    url = settings.broker_url or "memory://localhost/"
    app = Celery("colosight", set_as_current=False)
    app.conf.update(
        # These two outrank Celery's own environment variables' `broker_url`.
        broker_read_url=url.partition("?")[0],
        broker_write_url=url.partition("?")[0],
        broker_use_ssl=_tls(url),
        broker_transport_options=_transport_options(settings),
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        task_ignore_result=True,
        task_publish_retry=False,
        # No task of ours is acknowledged late, so this only ends a deprecation warning.
        worker_cancel_long_running_tasks_on_connection_loss=True,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        # With a limit, `memory://` notices a freed slot only every two seconds.
        worker_prefetch_multiplier=0,
    )

    def task(queue: str) -> None:
        work(Queue(queue))

    app.task(name=TASK, shared=False)(task)
    return app


def broker_queue(queue: Queue) -> str:
    return f"colosight.{queue}"


def _transport_options(settings: Settings) -> dict[str, Any]:
    if not settings.broker_url:
        return {"polling_interval": 0.01}
    return {"socket_timeout": 10, "socket_connect_timeout": 5, "max_retries": 0}


def _tls(url: str) -> dict[str, Any] | None:
    """Celery checks no certificate unless told to. The query may name `ssl_ca_certs` and such."""
    if not url.startswith("rediss:"):
        return None
    files = dict(parse_qsl(urlsplit(url).query))
    return {**files, "ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
