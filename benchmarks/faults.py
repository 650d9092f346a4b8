"""Push studies while things break: `python -m benchmarks.faults [--embedded] [--seed N]`.

The seed fixes the studies and the order and spacing of the faults. Senders act as a PACS does: they
resend what wasn't acknowledged, and never what was. The data folder is a small tmpfs, so that it
can really fill. Mounting that needs root; for anyone else that fault is left out.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil
from pydicom import Dataset
from sqlalchemy import select
from sqlalchemy.exc import DBAPIError

from service.store.tables.work import Job
from tests.support.hospital import Hospital
from tests.support.service import Process, save, storescu

SENDERS = 8
CAN_MOUNT = os.geteuid() == 0


@dataclass(frozen=True)
class Outcome:
    faults: Counter[str]
    mid_job: int
    """Kills that struck a process while it held a job or took in a capture."""
    captures: int
    resends: int
    objects: int
    repeats: int
    revisions: int
    breaches: list[str]


class _Saboteur:
    def __init__(self, hospital: Hospital, seed: int) -> None:
        self._hospital, self._random = hospital, random.Random(seed)
        self.mid_job = 0
        self.faults: dict[str, Callable[[], None]] = {
            "kill -9 an analysis process": partial(self._kill_child, "analysis"),
            "kill -9 the results process": partial(self._kill_child, "results"),
            "kill -9 the receiver": self._kill_receiver,
            "take the PACS away": partial(self._take_away, hospital.pacs),
        }
        if CAN_MOUNT:
            self.faults["fill the spool"] = self._fill
        if hospital.workers:
            self.faults |= {
                "kill -9 a worker": lambda: self._kill(self._random.choice(hospital.workers)),
                "restart Redis": partial(self._take_away, hospital.redis),
                "flush Redis": hospital.redis.flush,
                "restart PostgreSQL": partial(self._take_away, hospital.postgres),
            }

    def schedule(self, count: int) -> list[str]:
        """Every kind in turn, each round in another order."""
        rounds = (self._random.sample(list(self.faults), len(self.faults)) for _ in range(count))
        return [name for names in rounds for name in names][:count]

    def pause(self, shortest: float, longest: float) -> None:
        time.sleep(self._random.uniform(shortest, longest))

    def _kill_child(self, role: str) -> None:
        """At a moment when it holds a job, if one comes soon."""
        hospital = self._hospital
        parents = hospital.workers if role == "analysis" else []
        children = [parent.child(role) for parent in parents or [hospital.service]]
        victim, deadline = self._random.choice(children), time.monotonic() + 4
        with suppress(psutil.NoSuchProcess):
            named = {child.cmdline()[-1]: child for child in children}
            while not (busy := self._holders() & named.keys()) and time.monotonic() < deadline:
                time.sleep(0.005)
            (named[min(busy)] if busy else victim).kill()
            self.mid_job += bool(busy)

    def _holders(self) -> set[str | None]:
        with suppress(DBAPIError), self._hospital.store.read() as session:
            return set(session.scalars(select(Job.worker)))
        return set()

    def _kill_receiver(self) -> None:
        """In the middle of a transfer, if one comes soon."""
        incoming, deadline = self._hospital.store.spool.incoming, time.monotonic() + 1
        left_over = set(incoming.iterdir())
        while not (busy := set(incoming.iterdir()) - left_over) and time.monotonic() < deadline:
            time.sleep(0.001)
        self._kill(self._hospital.service)
        self.mid_job += bool(busy)

    def _kill(self, process: Process) -> None:
        process.kill()
        process.start()

    def _take_away(self, peer: Process) -> None:
        peer.stop()
        self.pause(0.2, 2)
        peer.start()

    def _fill(self) -> None:
        filler = self._hospital.store.settings.data_dir / "filler"
        with filler.open("wb", buffering=0) as file, suppress(OSError):
            while file.write(bytes(1 << 20)):
                pass
        self.pause(0.5, 2)
        filler.unlink()


def run(folder: Path, *, workers: int, studies: int, faults: int, seed: int) -> Outcome:
    # A low watermark, so that writes which it has let through meet the full disk too.
    settings = {"limits": {"free_disk_mb": 1}, "quiet_seconds": 0.5}
    with (
        _small_disk(folder / "site", 48 + studies),
        Hospital(folder, workers, **settings) as hospital,
        ThreadPoolExecutor(SENDERS) as senders,
    ):
        saboteur, sizes, stop = _Saboteur(hospital, seed), random.Random(seed), threading.Event()
        schedule, sent = saboteur.schedule(faults), []
        try:
            for number, fault in enumerate(schedule, 1):
                # Each fault meets fresh work.
                while len(sent) < studies * number / faults:
                    datasets = hospital.study(sizes.randint(1, 6))
                    delay = sizes.uniform(0, 0.8)
                    sent.append(senders.submit(_send, hospital, datasets, delay, stop))
                saboteur.pause(0, 0.5)
                saboteur.faults[fault]()
                saboteur.pause(0.2, 1.5)
            resends = sum(future.result(timeout=300) for future in sent)
        finally:
            stop.set()
        hospital.settle(300)
        arrivals = hospital.arrivals
        return Outcome(
            faults=Counter(schedule),
            mid_job=saboteur.mid_job,
            captures=sum(map(len, hospital.acknowledged.values())),
            resends=resends,
            objects=len(arrivals),
            repeats=len(arrivals) - len({arrival.uid for arrival in arrivals}),
            revisions=len({(arrival.study, arrival.revision) for arrival in arrivals}),
            breaches=hospital.breaches(),
        )


def _send(hospital: Hospital, datasets: list[Dataset], delay: float, stop: threading.Event) -> int:
    """Returns how often it had to call again."""
    files = save(datasets, hospital.folder / "sent" / datasets[0].StudyInstanceUID)
    sender = f"ROOM{threading.current_thread().name.rpartition('_')[2]}"
    done = resends = 0
    time.sleep(delay)
    while not stop.is_set():
        # storescu sends in order, and stops at the first failure.
        output = storescu(hospital.service.dicom_port, files[done:], "-v", "-aet", sender).stdout
        done += output.count("Received Store Response (Success)")
        hospital.acknowledge(datasets[:done])
        if done == len(files):
            break
        resends += 1
        time.sleep(0.5)
    return resends


@contextmanager
def _small_disk(folder: Path, megabytes: int) -> Iterator[None]:
    folder.mkdir(parents=True)
    if CAN_MOUNT:
        options = f"size={megabytes}m,mode=700"
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder], check=True)
    try:
        yield
    finally:
        if CAN_MOUNT:
            subprocess.run(["umount", "--lazy", folder], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embedded", action="store_true")
    parser.add_argument("--logs", type=Path, help="A new folder to run in, which is kept.")
    for name, default in (("studies", 200), ("faults", 108), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    given, start = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        outcome = run(
            given.logs or Path(folder),
            workers=0 if given.embedded else 2,
            studies=given.studies,
            faults=given.faults,
            seed=given.seed,
        )
    print(*(f"{count:4}  {name}" for name, count in sorted(outcome.faults.items())), sep="\n")
    print(
        f"{given.faults} faults in {time.monotonic() - start:.0f} s. "
        f"{outcome.mid_job} kills struck a process at work.\n"
        f"{given.studies} studies, {outcome.captures} captures acknowledged, "
        f"{outcome.resends} calls made again.\n"
        f"The PACS got {outcome.revisions} revisions in {outcome.objects} objects, "
        f"{outcome.repeats} of them repeats under the same UID.\n"
        f"{len(outcome.breaches)} broken promises.",
        *outcome.breaches,
        sep="\n",
    )
    sys.exit(bool(outcome.breaches))


if __name__ == "__main__":
    main()
