"""What the benchmarks share: the data, the clock, memory, and one way to print a figure."""

import os
import re
import statistics
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

SHARED = Path(os.environ.get("COLOSIGHT_SHARED", Path(__file__).parents[2] / "shared"))


@contextmanager
def scratch() -> Iterator[Path]:
    """On a real disk, since /tmp is often memory, where a sync costs nothing."""
    with tempfile.TemporaryDirectory(prefix="colosight-bench-", dir="/var/tmp") as folder:
        yield Path(folder)


def hardware() -> str:
    info = Path("/proc/cpuinfo").read_text()
    [name, *_] = re.findall(r"model name\s*: (.*)", info) or ["unknown processor"]
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA")
    isa = limit or ("AVX-512" if "avx512f" in info else "no AVX-512")
    return f"{len(os.sched_getaffinity(0))} cores of {name}, {isa}"


def show(what: str, values: Sequence[float], unit: str, note: str = "") -> float:
    """Print the median with the range, and return the median."""
    median = statistics.median(values)
    spread = f"({min(values):.3g} to {max(values):.3g}, n={len(values)})" if values[1:] else ""
    print(f"{what:<58}{median:>8.4g} {unit:<4}{spread} {note}".rstrip(), flush=True)
    return median


@contextmanager
def peak_memory(pid: int) -> Iterator[list[float]]:
    """Gives a list whose one item becomes the most GiB that a process and its children held."""
    peak, done = [0.0], threading.Event()
    parent = psutil.Process(pid)
    family = [parent, *parent.children(recursive=True)]

    def watch() -> None:
        while not done.wait(0.1):
            with suppress(psutil.Error):
                peak[0] = max(peak[0], sum(p.memory_info().rss for p in family) / 2**30)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()
