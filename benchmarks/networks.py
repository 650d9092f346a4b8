"""The pipeline alone, on 1080p JPEGs: `python -m benchmarks.networks [DEVICE]`.

Its peer is the same networks in eager fp32 on the same device, one fully decoded frame at a time.
"""

import random
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch

from benchmarks.measure import show
from benchmarks.pictures import Jpeg, on_screen, whole_frames
from models.crops import resize
from models.findings import Rgb
from models.pipeline import Pipeline
from models.runtime import NETWORKS, open_runtime
from models.runtime.eager import EagerRuntime
from models.weights import open_set


class Undivided(Jpeg):
    """Decoded whole and then scaled, as by a library that knows no better."""

    def rgb(self, reduction: int = 1) -> Rgb:
        return resize(super().rgb(), (self.height // reduction, self.width // reduction))


def seconds(work: Callable[[], object], repeats: int) -> list[float]:
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return times[1:]


def latencies(pipeline: Pipeline, pictures: list[Jpeg]) -> list[float]:
    return [1000 * seconds(partial(pipeline.analyse, [each]), 1)[0] for each in pictures]


def main(device: str = "cpu") -> None:
    samples = whole_frames("val")
    random.Random(0).shuffle(samples)
    chosen = [s for s in samples if s.normal][:80] + [s for s in samples if s.lesions][:20]
    random.Random(0).shuffle(chosen)
    pictures = [Jpeg.of(on_screen(sample)) for sample in chosen]
    weights, pipeline = open_set(), Pipeline(device=device)
    print(pipeline.model_set.runtime)

    study = pictures * (1 if device == "cpu" else 5)
    rates = [len(study) / t for t in seconds(partial(pipeline.analyse, study), 3)]
    ours = show("frames a second, a fifth with a polyp", rates, "/s")
    show("one frame alone", latencies(pipeline, pictures[:30]), "ms")
    eager = Pipeline(threads=1, runtime=EagerRuntime(weights, device))
    plain = [Undivided(each.width, each.height, each.jpeg) for each in pictures[:30]]
    rates = [len(plain) / t for t in seconds(partial(eager.analyse, plain), 2)]
    theirs = show("eager fp32: frames a second", rates, "/s")
    show("eager fp32: one frame alone", latencies(eager, plain[:15]), "ms")
    show("times as fast as eager fp32", [ours / theirs], "x")

    runtime = open_runtime(weights, device, None, 1)
    for network in NETWORKS:
        images = [resize(pictures[0].rgb(2), weights[network].card.size)] * runtime.chunk
        times = seconds(partial(runtime.run, network, images), 20)
        show(
            f"{network} alone, a frame on one stream", [1e3 * t / len(images) for t in times], "ms"
        )
    if device != "cpu":
        decoders(pictures, device)


def decoders(pictures: list[Jpeg], device: str) -> None:
    """Why JPEGs are decoded where they are."""
    from torchvision.io import decode_jpeg

    streams = [torch.frombuffer(bytearray(each.jpeg), dtype=torch.uint8) for each in pictures]

    def on_gpu() -> None:
        decode_jpeg(streams, device=device)
        torch.cuda.synchronize(device)

    show("decoding alone: nvJPEG", [len(pictures) / t for t in seconds(on_gpu, 3)], "/s")
    for threads in (2, 4, 16):
        with ThreadPoolExecutor(threads) as pool:
            times = seconds(lambda: list(pool.map(lambda each: each.rgb(2), pictures)), 3)
        name = f"decoding alone: half scale, {threads} CPU threads"
        show(name, [len(pictures) / t for t in times], "/s")


if __name__ == "__main__":
    main(*sys.argv[1:])
