"""How long one capture, and one report, take on an idle service."""

import statistics
import time

from sqlalchemy import select

from benchmarks.measure import SHARED, scratch, show
from benchmarks.study import anew, delivered
from service.store.tables.studies import Capture, CaptureStatus
from tests.support.orthanc import Orthanc
from tests.support.programs import wait_for
from tests.support.real import real_study
from tests.support.service import Service, save, storescu


def capture_to_finding(site: Service, count: int = 60) -> list[float]:
    """From before `storescu` starts until another process can read the capture's outcome."""
    datasets = real_study(SHARED, count // 2, count // 2, seed=1)
    times = []
    for dataset, file in zip(datasets, save(datasets, site.folder / "single"), strict=True):
        status = select(Capture.status).filter_by(uid=dataset.SOPInstanceUID)

        def stored(status=status) -> bool:
            with site.store.read() as session:
                return session.scalar(status) is not CaptureStatus.PENDING

        time.sleep(0.11)
        start = time.perf_counter()
        assert storescu(site.dicom_port, [file]).returncode == 0
        wait_for(stored, every=0.004)
        times.append(1000 * (time.perf_counter() - start))
    delivered(site, datasets[0].StudyInstanceUID)
    return times


def quiet_to_result(site: Service, runs: int = 5) -> tuple[list[float], int]:
    datasets, times = real_study(SHARED, 10, 10, seed=2), []
    for _ in range(runs):
        site.push(anew(datasets))
        study, end = delivered(site, datasets[0].StudyInstanceUID)
        frames = [frame for capture in study.captures for frame in capture.frames]
        assert max(frame.analysed_at for frame in frames) < study.report_due_at
        times.append(end - study.report_due_at.timestamp())
    return times, sum(len(frame.findings) for frame in frames)


def main() -> None:
    with (
        scratch() as folder,
        Orthanc() as pacs,
        Service(folder, destinations=[pacs.address], quiet_seconds=2) as site,
    ):
        site.wait_until_ready()
        times = capture_to_finding(site)
        p95 = statistics.quantiles(times, n=20)[-1]
        show("one capture, C-STORE to stored finding", times, "ms", f"95th percentile: {p95:.0f}")
        times, findings = quiet_to_result(site)
        show(f"end of the quiet time to the last result, {findings} findings", times, "s")


if __name__ == "__main__":
    main()
