"""A study of real 1080p captures, through the service and through `analyze`, beside the baselines.

The service's time runs from before DCMTK's `storescu` starts until Orthanc has taken the last
result, with a quiet time of 1 s and nothing subtracted. Sender and PACS share its cores.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from pydicom import Dataset
from pydicom.uid import generate_uid
from sqlalchemy import select

from benchmarks.measure import SHARED, peak_memory, scratch, show
from service.store.studies import load_study
from service.store.tables.reports import Delivery, DeliveryState, Report
from service.store.tables.studies import Study
from tests.support.orthanc import Orthanc
from tests.support.programs import wait_for
from tests.support.real import real_study
from tests.support.service import COLOSIGHT, Service, save, storescu


def anew(datasets: list[Dataset]) -> list[Dataset]:
    """The same pictures as another study."""
    study, series = generate_uid(None), generate_uid(None)
    for dataset in datasets:
        dataset.StudyInstanceUID, dataset.SeriesInstanceUID = study, series
        dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = generate_uid(None)
    return datasets


def delivered(service: Service, study_uid: str) -> tuple[Study, float]:
    """Waits for a study's delivery. Returns the study, and when that ended."""
    done = select(Study.id, Delivery.finished_at).join_from(Study, Report).join(Delivery)
    done = done.where(Study.uid == study_uid, Delivery.state == DeliveryState.DELIVERED)

    def look() -> tuple[Study, float] | None:
        with service.store.read() as session:
            row = session.execute(done).first()
            return row and (load_study(session, row.id), row.finished_at.timestamp())

    return wait_for(look, 300, every=0.2)


def decisions(study: Study) -> list[Any]:
    return [
        [
            frame.status,
            frame.provenance.model_set.flags_frame(frame.malignancy_probability),
            [finding.neoplastic for finding in frame.findings],
        ]
        for capture in study.captures
        for frame in capture.frames
    ]


def timed(command: list[Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(output), time.perf_counter() - start


def through_service(folder: Path, datasets: list[Dataset], runs: int) -> tuple[list[float], Study]:
    times = []
    with Orthanc() as pacs, Service(folder, destinations=[pacs.address], quiet_seconds=1) as site:
        site.wait_until_ready()
        with peak_memory(site.process.pid) as peak:
            for run in range(runs):
                files = save(anew(datasets), folder / f"run-{run}")
                start = time.time()
                assert storescu(site.dicom_port, files).returncode == 0
                study, end = delivered(site, datasets[0].StudyInstanceUID)
                assert len(decisions(study)) == len(datasets)
                times.append(end - start)
    show("memory of all the service's processes (RSS)", peak, "GiB")
    return times, study


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--captures", type=int, default=100, help="A fifth of them show polyps.")
    parser.add_argument("--seed", type=int, default=0, help="Chooses the images.")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--alone", action="store_true", help="Only the service, with no baseline.")
    options = parser.parse_args()
    polyps = options.captures // 5
    datasets = real_study(SHARED, options.captures - polyps, polyps, options.seed)

    with scratch() as folder:
        times, study = through_service(folder, datasets, options.runs)
        ours = decisions(study)
        findings = sum(len(calls) for _, _, calls in ours)
        service = show(f"service, {len(ours)} captures, {findings} findings", times, "s")
        if options.alone:
            return
        files = folder / "run-0"
        whole = [timed([*COLOSIGHT, "analyze", "--json", files])[1] for _ in range(options.runs)]
        analyze = show("`colosight analyze`, whole process", whole, "s")
        for kind in ("plain", "same"):
            result, seconds = timed([sys.executable, "-m", "benchmarks.baseline", kind, files])
            loop = result["seconds"]
            show(
                f"baseline `{kind}`, models loaded", [loop], "s", f"service: {loop / service:.2f}x"
            )
            show(
                f"baseline `{kind}`, whole process",
                [seconds],
                "s",
                f"analyze: {seconds / analyze:.2f}x",
            )
        alike = sum(a == b for a, b in zip(ours, result["decisions"], strict=True))
        print(f"The service decides as eager fp32 does on {alike} of {len(ours)} captures.")


if __name__ == "__main__":
    main()
