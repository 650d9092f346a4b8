"""The real service on a temporary folder and free ports, and a view of how far it has got."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import exists, func, select

from colosight.demo import pacs
from service.errors import UserError
from service.settings import Peer, ResultKind, Settings
from service.store.database import Store
from service.store.tables.studies import Capture, CaptureStatus
from service.store.tables.work import Job, Queue, Worker

# Any other variable could point the demonstration at a real site's database or PACS.
_KEPT = {f"COLOSIGHT_{name}" for name in ("CACHE_DIR", "DEVICE", "THREADS", "WEIGHTS")}
_PATIENCE_SECONDS = 600


@dataclass(frozen=True)
class Site:
    store: Store
    process: "subprocess.Popen[bytes]"
    log: Path

    @property
    def peer(self) -> Peer:
        settings = self.store.settings
        return Peer(ae_title=settings.ae_title, host="127.0.0.1", port=settings.dicom_port)

    def wait(self, done: Callable[[], bool], what: str, mark: Callable[[], object] = int) -> None:
        """Fails if the service ends, or if `mark` stays the same for too long."""
        last, since = mark(), time.monotonic()
        while not done():
            if (now := mark()) != last:
                last, since = now, time.monotonic()
            if self.process.poll() is not None or time.monotonic() - since > _PATIENCE_SECONDS:
                said = self.log.read_text(errors="replace")[-2000:].strip()
                raise UserError(f"The service stopped before it could {what}. It said:\n{said}")
            time.sleep(0.05)

    def runtime(self) -> str | None:
        """What the networks run on, once they are loaded."""
        with self.store.read() as session:
            return session.scalar(select(func.max(Worker.runtime)))

    def analysed(self) -> int:
        with self.store.read() as session:
            settled = select(func.count()).where(Capture.status != CaptureStatus.PENDING)
            return session.scalars(settled).one()

    def activity(self) -> object:
        """Changes while work goes on, even on one long clip."""
        with self.store.read() as session:
            return session.scalar(select(func.max(Worker.worked_at)))

    def idle(self) -> bool:
        with self.store.read() as session:
            return not session.scalar(select(exists().where(Job.queue != Queue.UPKEEP)))


@contextmanager
def running(folder: Path, pacs_port: int, options: list[str]) -> Iterator[Site]:
    """Starts `colosight serve` with these further options. It may not be listening yet."""
    dicom_port, http_port = _free_ports()
    config, log = folder / "colosight.toml", folder / "serve.log"
    config.write_text(
        f"dicom_port = {dicom_port}\nhttp_port = {http_port}\nquiet_seconds = 1\n"
        "limits.free_disk_mb = 64\n"
        f'[[destinations]]\nae_title = "{pacs.AE_TITLE}"\nhost = "127.0.0.1"\nport = {pacs_port}\n'
        f"results = {json.dumps(list(ResultKind))}\n"
    )
    settings = Settings.model_construct(
        data_dir=folder / "site", dicom_port=dicom_port, http_port=http_port
    )
    environment = {
        name: value
        for name, value in os.environ.items()
        if name in _KEPT or not name.upper().startswith("COLOSIGHT_")
    }
    command = [sys.executable, "-P", "-m", "colosight", "serve", "--config", str(config)]
    command += ["--data-dir", str(settings.data_dir), *options]
    with log.open("wb") as output, closing(Store(settings)) as store:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment
        )
        with process:
            try:
                yield Site(store, process, log)
            finally:
                process.terminate()


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _free_ports() -> list[int]:
    with ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        return [server.getsockname()[1] for server in servers]
