"""Keep child processes running: restart one that dies or overruns its lease."""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy.exc import DBAPIError

from service.errors import UserError
from service.store import workers
from service.store.database import Store
from workers.child import REFUSED

log = logging.getLogger(__name__)

DRAIN_SECONDS = 20


class _Child:
    def __init__(self, role: str, store: Store) -> None:
        self.role = role
        self.name = f"{role}-{uuid.uuid4().hex[:6]}@{socket.gethostname()}"
        self.started = time.monotonic()
        self.process = subprocess.Popen(
            # -P: our package names are common words, which the working folder may hold too.
            [sys.executable, "-P", "-m", "workers.child", role, self.name],
            stdin=subprocess.PIPE,
            # Children speak through the log. Only Celery prints, and that would break JSON logs.
            stdout=subprocess.DEVNULL,
            bufsize=0,
            # A group of its own, so that Ctrl-C reaches only us and we can drain in order.
            process_group=0,
            # BLAS threads spin while they wait, on cores that the models need.
            env={"OPENBLAS_NUM_THREADS": "1", **os.environ, "C_FORCE_ROOT": "1"},
        )
        assert self.process.stdin
        # Not as arguments: the settings may hold passwords.
        with suppress(BrokenPipeError):
            self.process.stdin.write(store.settings.model_dump_json().encode() + b"\n")

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()


class Supervisor:
    """Starts a child for each role (analysis, results, web), and ends them on leaving."""

    def __init__(self, store: Store, roles: Sequence[str]) -> None:
        self._store = store
        self._stopping = threading.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._stopping.set())
        self._children = [_Child(role, store) for role in roles]
        self._dead: list[str] = []

    def __enter__(self) -> "Supervisor":
        return self

    def watch(self) -> None:
        """Until SIGTERM or Ctrl-C. Raises UserError if a child refuses its settings."""
        while not self._stopping.wait(0.25):
            for index, child in enumerate(self._children):
                status = child.process.poll()
                if status == REFUSED:
                    raise UserError(f"The {child.role} process can't run, for the reason above.")
                # One that dies at once is not started again at once.
                if status is not None and time.monotonic() - child.started > 2:
                    log.error("The %s process ended with status %d. Restarting", child.role, status)
                    child.kill()
                    self._dead.append(child.name)
                    self._children[index] = _Child(child.role, self._store)
            # The workers report the database's absence.
            with suppress(DBAPIError):
                self._recover()

    def __exit__(self, *_: object) -> None:
        for child in self._children:
            child.process.terminate()
        deadline = time.monotonic() + DRAIN_SECONDS
        for child in self._children:
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(max(0, deadline - time.monotonic()))
            child.kill()
        with suppress(DBAPIError):
            self._bury([*self._dead, *(child.name for child in self._children)])

    def _recover(self) -> None:
        with self._store.read() as session:
            hung = [child for child in self._children if workers.has_overrun(session, child.name)]
            silent = workers.silent(session)
        for child in hung:
            log.error("The %s process overran its lease, and is ended", child.role)
            child.process.send_signal(signal.SIGUSR1)
            time.sleep(0.1)  # For it to print where it hangs.
            child.process.kill()
        ours = {child.name for child in self._children}
        self._bury([*self._dead, *(name for name in silent if name not in ours)])
        self._dead.clear()

    def _bury(self, names: list[str]) -> None:
        for name in names:
            with self._store.write() as session:
                workers.bury(session, name)
