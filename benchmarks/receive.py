"""Durable receiving of 400 KB captures from one sender, beside Orthanc with TCP_NODELAY=1.

The two take short turns, and the figure is the median of each pair's ratio, since a virtual
machine's speed drifts. On ext4 without a journal, making a file is up to 1 ms slower for some
minutes after many were deleted nearby, as by this benchmark's last run. So leave time between runs.
"""

import os
import time
from io import BytesIO
from pathlib import Path

from PIL import Image
from pydicom import Dataset
from pydicom.encaps import encapsulate

from benchmarks.measure import SHARED, scratch, show
from benchmarks.study import anew
from colosight.demo import phantom
from tests.support.orthanc import Orthanc
from tests.support.real import images, on_monitor
from tests.support.service import Service, save, storescu

COUNT, RUNS, BYTES = 100, 25, 400_000


def captures() -> list[Dataset]:
    """One real picture, at the lowest quality that makes it 400 KB or more."""
    picture = on_monitor(images(SHARED, "polyp", 1)[0])
    for quality in range(85, 101):
        Image.fromarray(picture).save(jpeg := BytesIO(), "JPEG", quality=quality, subsampling=1)
        if jpeg.tell() >= BYTES:
            break
    print(f"Each capture has {jpeg.tell() // 1000} KB.")
    size = {"Rows": picture.shape[0], "Columns": picture.shape[1]}
    tiny = [picture[:8, :8]] * COUNT
    return phantom.study(tiny, PixelData=encapsulate([jpeg.getvalue()]), **size)


def rate(folder: Path, datasets: list[Dataset], port: int, called: str) -> float:
    files = save(anew(datasets), folder / "sent")
    os.sync()
    start = time.perf_counter()
    assert storescu(port, files, called=called).returncode == 0
    return len(files) / (time.perf_counter() - start)


def main() -> None:
    datasets = captures()
    with scratch() as folder:
        storage = dict.fromkeys(("StorageDirectory", "IndexDirectory"), str(folder / "orthanc"))
        with Orthanc(**storage) as pacs, Service(folder, quiet_seconds=600) as site:
            site.wait_until_ready()
            ours = (folder, datasets, site.dicom_port, "COLOSIGHT")
            # Stopped inside a transaction, it would hold SQLite's lock. So we hold that meanwhile.
            with site.store.write() as session:
                session.connection()
                site.child("analysis").suspend()
            theirs = (folder, datasets, pacs.port, pacs.ae_title)
            orthanc, paused = zip(*((rate(*theirs), rate(*ours)) for _ in range(RUNS)), strict=True)
            site.child("analysis").resume()
            busy = [rate(*ours) for _ in range(RUNS // 2)]
    show("Orthanc", orthanc, "/s")
    alone = show("Colosight, analysis paused", paused, "/s")
    loaded = show("Colosight, analysis running", busy, "/s")
    show("paused, as a share of Orthanc", [a / b for a, b in zip(paused, orthanc, strict=True)], "")
    show("running, as a share of paused", [loaded / alone], "")


if __name__ == "__main__":
    main()
