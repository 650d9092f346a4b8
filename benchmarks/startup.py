"""How soon the command line and the service answer, with the graph cached and without."""

import subprocess
import time
from pathlib import Path

from sqlalchemy import select

from benchmarks.measure import SHARED, scratch, show
from service.store.tables.findings import Frame
from tests.support.programs import program
from tests.support.real import real_study
from tests.support.service import COLOSIGHT, Service, save, storescu


def start(folder: Path, cache: Path, files: list[Path]) -> tuple[float, float]:
    """Seconds from starting a new site to its first C-ECHO, and to its first analysed frame."""
    site = Service(folder, cache_dir=cache)
    echo = [program("echoscu"), "-aec", "COLOSIGHT", "127.0.0.1", str(site.dicom_port)]

    def analysed() -> bool:
        with site.store.read() as session:
            return session.scalar(select(Frame.id)) is not None

    began = time.perf_counter()
    with site:
        subprocess.run(echo, check=True)
        echoed = time.perf_counter()
        assert storescu(site.dicom_port, files).returncode == 0
        site.wait_for(analysed)
        return echoed - began, time.perf_counter() - began


def seconds(*arguments: object) -> float:
    began = time.perf_counter()
    subprocess.run([*COLOSIGHT, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def main() -> None:
    for arguments in (["--help"], ["serve", "--help"]):
        show(f"`colosight {' '.join(arguments)}`", [seconds(*arguments) for _ in range(5)], "s")
    with scratch() as folder:
        files = save(real_study(SHARED, 0, 1), folder / "capture")
        first, *later = (start(folder / f"site-{n}", folder / "cache", files) for n in range(4))
        show("start to first C-ECHO", [echo for echo, _ in later], "s")
        show("start to first finding", [finding for _, finding in later], "s")
        show("the very first start to first C-ECHO", [first[0]], "s")
        show("the very first start to first finding", [first[1]], "s")
        show(
            "`colosight analyze`, one capture", [seconds("analyze", *files) for _ in range(3)], "s"
        )


if __name__ == "__main__":
    main()
