"""Cost per capture in a study of 100 and one of 1,000: `python -m benchmarks.large_study`.

From the first C-STORE until the PACS has every result, through a running service. Half of the
captures show a polyp. It fails if the larger study costs over a tenth more CPU per capture.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from tests.support.hospital import Hospital
from tests.support.service import save, storescu

QUIET_SECONDS = 0.5


def measure(hospital: Hospital, count: int) -> tuple[float, float]:
    """Seconds on the clock and of CPU, for each capture."""
    datasets = hospital.study(count)
    files = save(datasets, hospital.folder / datasets[0].StudyInstanceUID)
    start, cpu = time.monotonic(), hospital.cpu_seconds()
    storescu(hospital.service.dicom_port, files).check_returncode()
    hospital.acknowledge(datasets)
    hospital.service.wait_for(lambda: hospital.reported(datasets[0].StudyInstanceUID), 900)
    hospital.settle()
    return (time.monotonic() - start - QUIET_SECONDS) / count, (
        hospital.cpu_seconds() - cpu
    ) / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embedded", action="store_true")
    workers, costs = 0 if parser.parse_args().embedded else 1, []
    with (
        tempfile.TemporaryDirectory() as folder,
        Hospital(Path(folder), workers, quiet_seconds=QUIET_SECONDS, threads=None) as hospital,
    ):
        measure(hospital, 16)
        for count in (100, 1000):
            clock, cpu = measure(hospital, count)
            print(f"{count:5} captures: {clock * 1e3:.1f} ms each, {cpu * 1e3:.1f} ms of CPU")
            costs.append(cpu)
        problems = hospital.breaches()
    sys.exit("\n".join(problems) or costs[1] > 1.1 * costs[0])


if __name__ == "__main__":
    main()
