"""The demonstration, step by step: start, push, wait, and show what came back."""

import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import select

from colosight.demo import inputs, pacs
from colosight.demo.site import Site, listening, running
from colosight.printing import print_report, progress_bar, say
from service.actions.accounts import first_start_link
from service.dicom.outgoing import Fate, Outgoing
from service.dicom.send import send
from service.errors import UserError
from service.report.content import DISCLAIMER, Wording
from service.report.coverage import count as counted
from service.store.tables.studies import Study, StudyState


def demonstrate(files: Sequence[Path] | None, out: Path, options: list[str]) -> None:
    """With no files, on the phantom. `options` go to `colosight serve`."""
    pacs.clear(out)
    received: dict[str, bytes] = {}
    with (
        TemporaryDirectory(prefix="colosight-demo-") as temporary,
        pacs.stand_in(received) as port,
        running(Path(temporary), port, options) as site,
    ):
        say("Starting the service and a stand-in PACS.")
        if files is None:
            say("The study is a SYNTHETIC phantom. For real images, name a folder: demo FOLDER")
            captures = inputs.phantom_files(Path(temporary))
        else:
            say("Files that aren't DICOM become one study, numbered in the order of their names.")
            captures = inputs.user_files(files, Path(temporary), _not_sent)
        if not captures:
            raise UserError("None of the files could be read.")
        site.wait(lambda: listening(site.store.settings.dicom_port), "start")
        say("Loading the networks. The first run compiles them, which takes longer.")
        site.wait(lambda: site.runtime() is not None, "load the networks")

        started = time.monotonic()
        _push(site, captures)
        with progress_bar("Analysing", len(captures)) as progress:

            def done() -> bool:
                progress(site.analysed())
                return site.idle()

            site.wait(done, "report", site.activity)
        seconds = time.monotonic() - started
        say(f"The PACS had {counted(len(received), 'result')} after {seconds:.1f} s.\n")
        first = _show(site, received, out)
        if sys.stdin.isatty() and sys.stdout.isatty():
            _offer_review(site, first)


def _not_sent(file: Path, reason: str) -> None:
    say(f"Not sent: {file}: {reason}")


def _push(site: Site, captures: Sequence[Outgoing]) -> None:
    say(f"Pushing {counted(len(captures), 'capture')} by C-STORE to {site.peer.name}.")
    sent = count()
    with progress_bar("Pushing", len(captures)) as progress:
        outcomes = send(site.peer, captures, site.store.settings, lambda: progress(next(sent)))
    for capture in captures:
        if (outcome := outcomes[capture.uid]).fate is not Fate.STORED:
            _not_sent(capture.path, outcome.message or outcome.fate)
    say(f"Analysing, on {site.runtime()}.")


def _show(site: Site, received: Mapping[str, bytes], out: Path) -> int:
    """Print and save each study's latest report. Gives the id of the first study reported."""
    reported = []
    with site.store.read() as session:
        studies = session.scalars(select(Study).order_by(Study.id)).all()
        for number, study in enumerate(studies, 1):
            if len(studies) > 1:
                say(f"Study {number} of {len(studies)}: {study.uid}")
            if study.state is not StudyState.REPORTED:
                why = study.reason or "It holds no colonoscopy."
                say(f"No report: the study is {study.state}. {why}\n")
                continue
            report = study.reports[-1]
            if any(result.uid not in received for result in report.results):
                raise UserError(f"The PACS lacks some results: {report.deliveries[-1].error}")
            print_report(Wording.model_validate(report.wording))
            folder = out if len(studies) == 1 else out / f"study-{number}"
            shown = pacs.save([received[result.uid] for result in report.results], folder)
            say(f"The DICOM objects and their pictures are in {folder}/. Begin with {shown[0]}\n")
            reported.append(study.id)
    if not reported:
        raise UserError("No study was reported.")
    say(DISCLAIMER)
    return reported[0]


def _offer_review(site: Site, study_id: int) -> None:
    site.wait(lambda: listening(site.store.settings.http_port), "serve its pages")
    link = first_start_link(site.store, then=f"/studies/{study_id}")
    say(f"\nTo review the study in a browser, open this link and make a throwaway account:\n{link}")
    with suppress(EOFError, KeyboardInterrupt):
        input("Press Enter to stop the service. ")
