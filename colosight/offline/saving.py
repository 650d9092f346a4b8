"""Write what `analyze --out` keeps: a report's pictures and PDF, and for DICOM its objects."""

from functools import partial
from pathlib import Path

from colosight.offline.run import Examined
from service.dicom.results import Revision, build_results
from service.media.stored import open_frame
from service.report.content import Stamp
from service.report.pages import report_pages
from service.report.pdf import render_pdf
from service.settings import DEFAULT_RESULTS
from service.store.database import Store
from service.store.tables.base import now
from service.store.tables.studies import StudyState

_OURS = ("summary-*.jpg", "lesion-*.jpg", "heat-map-*.jpg", "result-*.dcm", "report.pdf")


def save(store: Store, examined: list[Examined], out: Path) -> None:
    """One study's files go into `out` itself, and several studies' into numbered folders."""
    frames, stamp = partial(open_frame, store), Stamp(1, now())
    for number, one in enumerate(examined, 1):
        if not (one.wording and one.study) or one.study.state is StudyState.HELD:
            continue
        files = {f"{page.name}.jpg": page.jpeg for page in report_pages(one.wording, stamp, frames)}
        files["report.pdf"] = render_pdf(one.wording, stamp, frames)
        if one.uid:
            results = build_results(
                one.wording, Revision(*stamp), DEFAULT_RESULTS, frames, sr_3d=store.settings.sr_3d
            )
            files |= {f"result-{n:03}-{r.kind}.dcm": r.data for n, r in enumerate(results, 1)}
        folder = out if len(examined) == 1 else out / f"study-{number}"
        folder.mkdir(exist_ok=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)


def holds_results(out: Path) -> bool:
    """Another run's pages, left beside this one's, could be read as the same patient's."""
    return any(any(out.glob(pattern)) for pattern in (*_OURS, "study-*"))
