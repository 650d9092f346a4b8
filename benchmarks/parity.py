"""The tuned path's decisions beside eager fp32's: `python -m benchmarks.parity [DEVICE [SPLIT]]`.

It fails if under 99% are the same, or if a neoplastic call becomes a sure non-neoplastic one.
"""

import sys

import torch

from benchmarks.pictures import Jpeg, whole_frames
from models.findings import Box, FrameResult
from models.pipeline import Pipeline
from models.runtime.eager import EagerRuntime
from models.weights import open_set


def overlap(a: Box, b: Box) -> float:
    across = min(a.x + a.width, b.x + b.width) - max(a.x, b.x)
    down = min(a.y + a.height, b.y + b.height) - max(a.y, b.y)
    shared = max(0, across) * max(0, down)
    return shared / (a.width * a.height + b.width * b.height - shared)


def matched(exact: FrameResult, tuned: FrameResult) -> list:
    pairs = ((a, b) for a in exact.findings for b in tuned.findings)
    return [(a, b) for a, b in pairs if overlap(a.box, b.box) > 0.5]


def main(device: str = "cpu", *splits: str) -> None:
    torch.set_num_threads(1)
    torch.backends.cudnn.allow_tf32 = False
    pictures = [Jpeg.read(sample) for sample in whole_frames(*splits or ("val", "test"))]
    pipeline = Pipeline(device=device)
    eager = Pipeline(threads=2, runtime=EagerRuntime(open_set(), device))
    frames = list(zip(eager.analyse(pictures), pipeline.analyse(pictures), strict=True))
    flags = pipeline.model_set.flags_frame
    chances = [(a.malignancy_probability, b.malignancy_probability) for a, b in frames]
    calls = [(a.typing, b.typing) for pair in frames for a, b in matched(*pair) if a.typing]
    same = {
        "detections": [len(a.findings) == len(b.findings) == len(matched(a, b)) for a, b in frames],
        "malignancy flags": [flags(a) == flags(b) for a, b in chances],
        "types": [a.neoplastic == b.neoplastic for a, b in calls],
        "confidences": [a.high_confidence == b.high_confidence for a, b in calls],
    }
    print(pipeline.model_set.runtime)
    for name, agreed in same.items():
        print(f"same {name:<18}{sum(agreed)} of {len(agreed)} ({sum(agreed) / len(agreed):.2%})")
    moved = sum(a.neoplastic and not b.neoplastic and b.high_confidence for a, b in calls)
    print(f"neoplastic to sure non-neoplastic: {moved}")
    drift = max(abs(a - b) for a, b in chances if a is not None and b is not None)
    print(f"largest change in the probability of malignancy: {drift:.3f}")
    worst = min(sum(same[name]) for name in ("detections", "malignancy flags")) / len(frames)
    sys.exit(moved > 0 or worst < 0.99)


if __name__ == "__main__":
    main(*sys.argv[1:])
