"""The real service, started as its administrator would, and DCMTK to push to it."""

import json
import os
import signal
import subprocess
import sys
import uuid

import psutil
from sqlalchemy import select

from colosight.demo import phantom
from service.settings import Settings
from service.store.database import Store
from service.store.tables.work import Worker
from tests.support.programs import free_port, listening, program, wait_for

COLOSIGHT = [sys.executable, "-P", "-m", "colosight"]


def variables(settings):
    """Settings as COLOSIGHT_* variables."""
    as_text = {
        name: json.dumps(value, default=str) if isinstance(value, dict | list | bool) else value
        for name, value in settings.items()
        if value is not None
    }
    return {f"COLOSIGHT_{name.upper()}": str(value) for name, value in as_text.items()}


class Process:
    """A long-running colosight command, with its output in `log`."""

    def __init__(self, arguments, log, environment):
        self.arguments, self.log, self.environment = arguments, log, environment

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*COLOSIGHT, *self.arguments],
                env=os.environ | self.environment,
                stdout=log,
                stderr=log,
                cwd=self.log.parent,
            )
        return self

    def wait_for(self, condition, seconds=120):
        """Like `wait_for`, but shows the log on failure, and fails at once if the process ends."""

        def alive_and():
            assert self.process.poll() is None, "it ended"
            return condition()

        try:
            return wait_for(alive_and, seconds)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.log.read_text()[-6000:]}") from None

    def child(self, role):
        """Its analysis, results or web process, as psutil has it."""

        def find():
            children = psutil.Process(self.process.pid).children()
            return next((c for c in children if c.status() != "zombie" and role in c.cmdline()), 0)

        return self.wait_for(find)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    def kill(self):
        self.stop(signal.SIGKILL)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()


class Service(Process):
    """`with Service(tmp_path, destinations=["PACS@127.0.0.1:104"]) as service`. Any setting."""

    def __init__(self, folder, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        ports = {"dicom_port": free_port(), "http_port": free_port()}
        self.given = {"data_dir": folder / "site", "quiet_seconds": 0.5, **ports, **settings}
        self.settings = Settings(**self.given)
        self.folder = folder
        self.dicom_port = self.settings.dicom_port
        self.url = f"http://127.0.0.1:{self.settings.http_port}"
        self.store = Store(self.settings)
        super().__init__(["serve"], folder / "serve.log", variables(self.given))

    def start(self):
        super().start()
        self.wait_for(lambda: listening(self.dicom_port))
        return self

    def wait_until_ready(self):
        """Until the pages answer and every worker has its models loaded."""
        self.wait_for(lambda: listening(self.settings.http_port))

        def queues():
            with self.store.read() as session:
                return {q for queues in session.scalars(select(Worker.queues)) for q in queues}

        self.wait_for(lambda: {"analysis", "reports"} <= queues())
        return self

    def worker(self, **settings):
        """A `colosight worker` for this site, not yet started."""
        log = self.folder / f"worker-{uuid.uuid4().hex[:6]}.log"
        return Process(["worker"], log, variables(self.given | settings))

    def run(self, *arguments, check=True):
        """Any other command, on this site."""
        done = subprocess.run(
            [*COLOSIGHT, *map(str, arguments)],
            env=os.environ | self.environment,
            capture_output=True,
            text=True,
            cwd=self.folder,
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def push(self, datasets, sender="STORESCU"):
        files = save(datasets, self.folder / uuid.uuid4().hex)
        done = storescu(self.dicom_port, files, "-aet", sender)
        assert done.returncode == 0, done.stdout + self.log.read_text()

    def __exit__(self, *_):
        self.kill()
        self.store.close()


def save(datasets, folder):
    folder.mkdir(parents=True, exist_ok=True)
    files = []
    for number, dataset in enumerate(datasets):
        files.append(folder / f"{number:05}.dcm")
        files[-1].write_bytes(phantom.encode(dataset))
    return files


def storescu_command(port, files, *options, called="COLOSIGHT"):
    """DCMTK's storescu, proposing JPEG baseline beside the uncompressed syntaxes."""
    address = ["-aec", called, "127.0.0.1", port]
    return [program("storescu"), "-R", "-xy", *map(str, (*options, *address, *files))]


def storescu(port, files, *options, called="COLOSIGHT"):
    return subprocess.run(
        storescu_command(port, files, *options, called=called),
        env=os.environ | {"TCP_NODELAY": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
