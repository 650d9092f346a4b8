"""Time to build and encode a report's results: `python -m benchmarks.results`.

Each study is of 1080p JPEG captures of the phantom, with a finding in one of every four. The first
run of a size is timed, after the warm-up that the service does at its start, and then the best of
five more. Each run has another patient and revision.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

from colosight.demo import phantom
from models.findings import Picture
from service.dicom.results import Revision, build_results, warm_up
from service.media.frames import open_frames
from service.settings import Limits, ResultKind
from tests.support.reports import NOW, wording_of
from tests.support.studies import finding, seen

SIZE = (1920, 1080)
DEFAULT = (
    ResultKind.SECONDARY_CAPTURE,
    ResultKind.STRUCTURED_REPORT,
    ResultKind.PRESENTATION_STATE,
)


def measure(captures: int, kinds: tuple[ResultKind, ...], file: Path, runs: int) -> list[float]:
    def open_frame(capture_id: int, number: int) -> Picture:
        return open_frames(file, Limits()).picture(number)

    box, frames = phantom.polyp_box(phantom.ADENOMA, SIZE), []
    for number in range(captures):
        found = finding(number * 37 % 100 / 100, look=number // 4 % 64, box=box)
        frames.append(replace(seen() if number % 4 else seen(found), field=phantom.field(SIZE)))
    seconds = []
    for run in range(1, runs + 1):
        size = {"width": SIZE[0], "height": SIZE[1]}
        wording = wording_of(*frames, capture=size, patient_id=f"P{run}")
        start = time.perf_counter()
        build_results(wording, Revision(run, NOW), kinds, open_frame)
        seconds.append(time.perf_counter() - start)
    return seconds


def main() -> None:
    start = time.perf_counter()
    warm_up()
    print(f"warm-up: {time.perf_counter() - start:.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "capture.dcm")
        picture = phantom.frame(1, [phantom.ADENOMA], size=SIZE)
        file.write_bytes(phantom.encode(phantom.capture(picture)))
        for captures, kinds in (
            (100, DEFAULT),
            (4, DEFAULT),
            (1000, DEFAULT),
            (100, tuple(ResultKind)),
        ):
            first, *later = measure(captures, kinds, file, 6)
            study = f"{captures:5} captures, {' '.join(kinds):16}"
            print(f"{study} first {first:.3f} s, best {min(later):.3f} s")


if __name__ == "__main__":
    main()
