"""Checks of the destinations and the archive."""

from collections.abc import Iterator

from colosight.checks import Level, Note
from service.dicom import query, stow
from service.dicom.commitment import commitment_refused
from service.dicom.outgoing import class_name, class_refused
from service.dicom.probe import probe
from service.dicom.results import sop_classes
from service.settings import Destination, Peer, ResultKind, Settings


def check_destination(destination: Destination, settings: Settings) -> Iterator[Note]:
    if destination.url:
        stow.post(destination, settings, iter(()), ())
        yield Note(Level.OK, "It answers STOW-RS, which has no way to ask what it accepts.")
        return
    classes = {kind: sop_classes(kind, settings.sr_3d)[0] for kind in ResultKind}
    [other_sr] = sop_classes(ResultKind.STRUCTURED_REPORT, not settings.sr_3d)
    able = probe(destination, settings, [*classes.values(), other_sr])
    if able.echoes:
        yield Note(Level.OK, "It answers C-ECHO.")
    else:
        yield Note(Level.WARNING, "It doesn't answer C-ECHO. Check that it knows our AE title.")

    pictures = classes[ResultKind.SECONDARY_CAPTURE]
    usable = able.classes | (able.jpeg_classes & {pictures})
    accepted = [f"{class_name(name)} ({kind})" for kind, name in classes.items() if name in usable]
    if accepted:
        yield Note(Level.OK, f"It accepts {', '.join(accepted)}.")
    wanted = destination.results | (
        {ResultKind.KEY_OBJECTS} if destination.reject_superseded else set()
    )
    for kind, sop_class in classes.items():
        if kind in wanted and sop_class not in usable:
            text = f"{class_refused(destination, sop_class).message} Its kind is `{kind}`."
            if kind is ResultKind.STRUCTURED_REPORT and other_sr in usable:
                text += f" Or set sr_3d = {str(not settings.sr_3d).lower()}."
            yield Note(Level.PROBLEM, text)
    if ResultKind.SECONDARY_CAPTURE in wanted and pictures in usable - able.jpeg_classes:
        yield Note(
            Level.WARNING, "It refuses JPEG, so pictures go uncompressed. Enable JPEG there."
        )
    if destination.commitment:
        if not able.commits:
            yield Note(Level.PROBLEM, commitment_refused(destination).message or "")
        yield from _may_call_back(destination, settings, "to confirm storage")


def check_archive(archive: Peer, settings: Settings) -> Iterator[Note]:
    with query.open_archive(archive, settings) as link:
        # Some archives accept the association, and check the caller only at its first query.
        link.studies(StudyInstanceUID="2.25.0")
    methods = {query.GET: "C-GET", query.MOVE: "C-MOVE"}
    if offered := [name for model, name in methods.items() if model in link.offers]:
        yield Note(Level.OK, f"It answers C-FIND, and offers {' and '.join(offered)}.")
    else:
        yield Note(Level.PROBLEM, "It offers neither C-GET nor C-MOVE. Allow us to retrieve.")
    if offered == ["C-MOVE"]:
        yield from _may_call_back(archive, settings, "to send studies")


def _may_call_back(peer: Peer, settings: Settings, purpose: str) -> Iterator[Note]:
    if settings.callers and not settings.caller(peer.ae_title or ""):
        yield Note(Level.WARNING, f"It calls us {purpose}. Add {peer.ae_title} to the callers.")
