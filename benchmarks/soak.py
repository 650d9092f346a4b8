"""Whether memory, open files and latency stay flat: `python -m benchmarks.soak [--embedded]`.

A study of six captures comes every few seconds, while health is polled. Latency runs from the last
capture's acknowledgement to the SR's arrival, and includes 0.5 s of quiet time. It fails if the
last sixth of the run is worse than the second, since caches fill during the first.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from urllib.request import ProxyHandler, build_opener

from tests.support.hospital import Hospital

PERIODS = 6
COLUMNS = ("memory MB", "open files", "threads", "CPU s", "latency s", "fastest s")
ALLOWED = {"memory MB": 1.05, "open files": 1.1, "threads": 1.1, "CPU s": 1.25, "fastest s": 1.25}
"""How many times the second period's figure the last may be.

Latency is judged by a period's fastest study, since the median moves with the machine's other work.
"""


def sample(hospital: Hospital, every: float) -> dict[str, float]:
    start, cpu, datasets = time.monotonic(), hospital.cpu_seconds(), hospital.study(6)
    hospital.send(datasets)
    sent = time.monotonic()
    hospital.service.wait_for(lambda: hospital.reported(datasets[0].StudyInstanceUID))
    latency = time.monotonic() - sent
    build_opener(ProxyHandler({})).open(f"{hospital.service.url}/health/ready").close()
    time.sleep(max(0.5, start + every - time.monotonic()))
    processes = hospital.processes()
    return {
        "memory MB": sum(process.memory_info().rss for process in processes) / 1e6,
        "open files": sum(process.num_fds() for process in processes),
        "threads": sum(process.num_threads() for process in processes),
        "CPU s": hospital.cpu_seconds() - cpu,
        "latency s": latency,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embedded", action="store_true")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--every", type=float, default=10, help="Seconds between studies.")
    given, periods = parser.parse_args(), []
    with (
        tempfile.TemporaryDirectory() as folder,
        Hospital(Path(folder), workers=0 if given.embedded else 1) as hospital,
    ):
        print("minute", *(f"{name:>11}" for name in COLUMNS))
        start, born = time.monotonic(), {process.pid for process in hospital.processes()}
        for minute in (given.minutes * (n + 1) / PERIODS for n in range(PERIODS)):
            samples = [sample(hospital, given.every)]
            while time.monotonic() < start + 60 * minute:
                samples.append(sample(hospital, given.every))
            period = {name: median(one[name] for one in samples) for name in samples[0]}
            periods.append(period | {"fastest s": min(one["latency s"] for one in samples)})
            print(f"{minute:6.1f}", *(f"{periods[-1][name]:11.2f}" for name in COLUMNS), flush=True)
        hospital.settle()
        problems = hospital.breaches()
        if born != {process.pid for process in hospital.processes()}:
            problems.append("a process was restarted")
    problems += [
        f"{n} grew" for n, most in ALLOWED.items() if periods[-1][n] > most * periods[1][n]
    ]
    print(f"{len(hospital.patients)} studies.", *problems or ["Flat."], sep="\n")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
