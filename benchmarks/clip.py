"""A 1080p H.264 clip through the real service: its speed, and the memory that a 1 GB clip adds."""

import itertools
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np
import psutil
from sqlalchemy import select

from benchmarks.measure import SHARED, hardware, peak_memory, scratch, show
from colosight.demo import phantom
from models.findings import Rgb
from service.media.frames import open_frames
from service.store.tables.studies import Capture, CaptureStatus
from tests.support.pacs import Pacs
from tests.support.real import FULL_HD
from tests.support.service import Service, storescu
from tests.support.video import encode_video, wrap_video

RATE = 30


def pictures() -> Iterator[Rgb]:
    """Two real clips on a monitor, with grain, since scaling up leaves a codec little to do."""
    grain = np.random.default_rng(0).integers(0, 6, (7, *FULL_HD[::-1], 1), np.uint8).repeat(3, 3)
    for name in ("adenoma_6-wl.mp4", "hyperplastic_3-wl.mp4"):
        clip = open_frames(SHARED / "data" / "videos" / name)
        for number in range(1, clip.count + 1):
            yield cv2.add(phantom.monitor(clip.picture(number).rgb(), FULL_HD), grain[number % 7])


def record(path: Path, megabits: int, preset: str) -> int:
    bits = str(megabits * 10**6)
    options = {"crf": "10", "maxrate": bits, "bufsize": bits, "g": str(RATE), "preset": preset}
    return encode_video(path, pictures(), rate=RATE, **options)


def repeat(video: Path, times: int, path: Path) -> None:
    """The same recording several times over, without coding it again."""
    with av.open(str(path), "w", format="mp4") as target:
        for turn in range(times):
            with av.open(str(video)) as source:
                [stream] = source.streams
                copy = target.streams[0] if turn else target.add_stream_from_template(stream)
                for packet in itertools.takewhile(lambda p: p.size, source.demux(stream)):
                    packet.pts += turn * stream.duration
                    packet.dts += turn * stream.duration
                    packet.stream = copy
                    target.mux(packet)


def cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def run(service: Service, pacs: Pacs, video: Path, count: int) -> tuple[float, float, float]:
    """Seconds from the first byte sent to the SR's arrival, CPU seconds, and MiB added at most."""
    file = service.folder / "clip.dcm"
    header = wrap_video(video, file, count, FULL_HD, FrameTime=round(1000 / RATE, 3))
    parent = psutil.Process(service.process.pid)
    family = (parent, *parent.children(recursive=True))
    before, used = sum(each.memory_info().rss for each in family), cpu_seconds(family)
    with peak_memory(parent.pid) as peak:
        started = time.perf_counter()
        assert storescu(service.dicom_port, [file], "-xn").returncode == 0
        service.wait_for(lambda: pacs.datasets(header.StudyInstanceUID, Modality="SR"), 1800)
        seconds = time.perf_counter() - started
    with service.store.read() as session:
        assert set(session.scalars(select(Capture.status))) == {CaptureStatus.ANALYSED}
    return seconds, cpu_seconds(family) - used, peak[0] * 1024 - before / 2**20


def measure(folder: Path, video: Path, count: int, *, gigabyte: bool) -> None:
    with Pacs() as pacs, Service(folder, destinations=[pacs.address], quiet_seconds=1) as service:
        service.wait_until_ready()
        service.push(phantom.study())
        service.wait_for(lambda: pacs.datasets(Modality="SR"))
        times = 10**9 // video.stat().st_size + 1 if gigabyte else 4
        repeat(video, times, folder / "long.mp4")
        video, count = folder / "long.mp4", count * times
        runs = [run(service, pacs, video, count) for _ in range(1 if gigabyte else 3)]
    name = f"{count / RATE:.0f} s clip of {video.stat().st_size / 1e6:.0f} MB"
    seconds, cpu, added = np.transpose(runs)
    show(f"{name}, push to SR", list(count / RATE / seconds), "x", "real time")
    show(f"{name}, CPU time", list(cpu), "s")
    show(f"{name}, memory added", [max(added)], "MiB")


def main() -> None:
    print(f"1080p H.264 at {RATE} frames a second, on {hardware()}")
    # Endoscopy recorders use up to 20 Mbit/s. A denser stream makes a gigabyte sooner.
    for gigabyte, megabits, preset in ((False, 20, "veryfast"), (True, 100, "ultrafast")):
        with scratch() as folder:
            count = record(folder / "clip.mp4", megabits, preset)
            measure(folder, folder / "clip.mp4", count, gigabyte=gigabyte)


if __name__ == "__main__":
    main()
