"""Opening and decoding one 1080p capture in each encoding, and sending a report's worth."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from pydicom import dcmread

from benchmarks.measure import SHARED, hardware, scratch, show
from colosight.demo import phantom
from service.dicom.outgoing import STORED, Outgoing
from service.dicom.send import send
from service.media.frames import open_frames
from service.settings import Peer, Settings
from tests.support.encodings import encoded, save
from tests.support.orthanc import Orthanc
from tests.support.real import images, on_monitor


def milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - started)


def decoding(picture: np.ndarray) -> None:
    with scratch() as folder:
        for name in ("jpeg", "implicit", "rle", "jpeg-lossless-sv1", "jpeg-ls", "jpeg-2000"):
            path = encoded(picture, name, folder)
            ours = partial(lambda file: open_frames(file).picture(1).rgb(2), path)
            theirs = partial(lambda file: dcmread(file).pixel_array, path)
            baseline = np.median([milliseconds(theirs) for _ in range(3)])
            times = [milliseconds(ours) for _ in range(7)]
            show(f"{name}, to half scale", times, "ms", f"pixel_array: {baseline:.3g} ms")


def sending(picture: np.ndarray) -> None:
    with scratch() as folder, Orthanc(SyncStorageArea=False) as orthanc:
        for route, address in (("C-STORE", orthanc.address), ("STOW-RS", orthanc.dicomweb)):
            times = []
            for _ in range(5):
                study = enumerate(phantom.study([picture] * 27))
                files = [Outgoing.read(save(dataset, folder / str(n))) for n, dataset in study]
                started = time.perf_counter()
                outcomes = send(Peer.model_validate(address), files, Settings())
                times.append(1000 * (time.perf_counter() - started))
                assert set(outcomes.values()) == {STORED}
            show(f"27 JPEG captures to Orthanc by {route}", times, "ms")


if __name__ == "__main__":
    print(f"One real 1080p capture, on {hardware()}")
    real = on_monitor(*images(SHARED, "polyp", 1))
    decoding(real)
    sending(real)
