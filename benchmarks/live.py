"""From C-STORE to the live view: `python -m benchmarks.live [CAPTURES]`.

The clock runs from before `storescu` starts until Chromium has the capture's call in the page and
its picture decoded. The service, the sender and the browser share the same cores. The captures
are real images as 1080p JPEG, half of them with a polyp, all of one procedure.
"""

import sys
import time

import numpy as np

from benchmarks.measure import SHARED, scratch, show
from tests.support import web
from tests.support.real import real_study
from tests.support.service import Service, save, storescu

_NOTE_ARRIVALS = """
window.arrivals = new Map();
new MutationObserver(async () => {
  const frame = document.querySelector(".procedure")?.dataset.newest;
  const picture = document.querySelector(".stage figure img");
  if (!picture || arrivals.has(frame)) return;
  await picture.decode();
  if (!arrivals.has(frame)) arrivals.set(frame, Date.now());
}).observe(document.getElementById("panel"), { childList: true });
"""
_TAP = """async (size) => {
  const button = () => [...document.querySelectorAll(".sizes button")][size];
  if (!button() || button().ariaPressed === "true") return null;
  const start = performance.now();
  button().click();
  while (button().ariaPressed !== "true") await new Promise(requestAnimationFrame);
  return performance.now() - start;
}"""


def main(count: int = 60) -> None:
    datasets = real_study(SHARED, count // 2, count // 2, seed=3)
    with (
        scratch() as folder,
        Service(folder, callers=[{"ae_title": "TOWER", "live": True}]) as site,
        web.chromium() as browser,
        web.tab(browser, site.wait_until_ready().store, "clinician") as page,
    ):
        page.goto("/live?room=TOWER")
        page.evaluate(_NOTE_ARRIVALS)
        times, taps = [], []
        for number, file in enumerate(save(datasets, folder / "captures")):
            start = time.time()
            assert storescu(site.dicom_port, [file], "-aet", "TOWER").returncode == 0
            while not (end := page.evaluate(f"[...arrivals.values()][{number}]")):
                assert time.time() < start + 30, site.log.read_text()
                time.sleep(0.15)
            times.append(end - 1000 * start)
            time.sleep(0.42)
            if tap := page.evaluate(_TAP, number % 5):
                taps.append(tap)
        for what, values in (("C-STORE to the live view", times), ("A tap to its verdict", taps)):
            show(what, values, "ms", f"95th percentile {np.percentile(values, 95):.0f} ms")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
