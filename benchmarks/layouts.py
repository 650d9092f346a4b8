"""Whether another layout changes the answer: `python -m benchmarks.layouts [SPLIT [LAYOUT...]]`."""

import sys

from benchmarks.pictures import LAYOUTS, Jpeg, whole_frames
from models.pipeline import Pipeline


def main(split: str = "test", *wanted: str) -> None:
    samples, pipeline = whole_frames(split), Pipeline()
    first = pipeline.analyse([Jpeg.read(sample) for sample in samples])
    print(f"{len(samples)} images. Changed: whether any is found, how many, the light")
    for name, layout in LAYOUTS.items():
        if wanted and not name.startswith(wanted):
            continue
        pairs = list(zip(first, pipeline.analyse([layout(s) for s in samples]), strict=True))
        changes = (
            sum(bool(a.findings) != bool(b.findings) for a, b in pairs),
            sum(len(a.findings) != len(b.findings) for a, b in pairs),
            sum(a.light != b.light for a, b in pairs),
        )
        print(f"{name:<30}", *(f"{n:>4} ({n / len(pairs):.1%})" for n in changes), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
