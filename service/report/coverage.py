"""Accounts for every capture, so that silence never reads as "nothing found"."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

from models.findings import Status
from service.report.content import Source
from service.store.tables.findings import Frame
from service.store.tables.studies import Capture, CaptureStatus, Study

_CAPTURE, _AT = "Capture ", " at "


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def sources(captures: Sequence[Capture]) -> dict[int, Source]:
    """By capture id, in the order given."""
    return {
        capture.id: Source(
            capture_id=capture.id,
            label=f"{_CAPTURE}{name}",
            uid=capture.uid,
            sop_class=capture.sop_class,
            series_uid=capture.series_uid,
            width=capture.width,
            height=capture.height,
            frame_count=capture.frame_count,
            clip=capture.clip,
            analysed=capture.status is CaptureStatus.ANALYSED,
            problem=_problem(capture.status, capture.reason),
        )
        for capture, name in zip(captures, _names(captures), strict=True)
    }


def frame_label(source: Source, frame: Frame) -> str:
    if source.clip and frame.seconds is not None:
        minutes, seconds = divmod(int(frame.seconds), 60)
        return f"{source.label}{_AT}{minutes}:{seconds:02}"
    return f"{source.label} frame {frame.number}" if source.frame_count > 1 else source.label


def listed(labels: Iterable[str]) -> str:
    """Several labels as one: "Captures 3, 7–12"."""
    moments: dict[str, list[str]] = defaultdict(list)
    for label in dict.fromkeys(labels):
        name, _, moment = label.removeprefix(_CAPTURE).partition(_AT)
        moments[name].append(moment)
    names = [f"{name}{_AT}{', '.join(at)}" if any(at) else name for name, at in moments.items()]
    parts = []
    for _, group in groupby(enumerate(names), lambda n: int(n[1]) - n[0] if n[1].isdigit() else n):
        run = [name for _, name in group]
        parts += [f"{run[0]}–{run[-1]}"] if len(run) > 2 else run
    between = "; " if any(_AT in name for name in names) else ", "
    return f"{'Capture' if len(names) == 1 else 'Captures'} {between.join(parts)}"


def gaps(study: Study, known: dict[int, Source]) -> tuple[str, ...]:
    """What was left out and why, failures first."""
    labels = defaultdict(list)
    for capture in study.current_captures:
        source = known[capture.id]
        if source.problem:
            labels[source.problem].append(source.label)
        elif not capture.clip:
            for frame in capture.frames:
                if problem := _problem(frame.status, frame.reason):
                    labels[problem].append(frame_label(source, frame))
    sentences = [f"{listed(labels[problem])} {problem}." for problem in sorted(labels)]
    for status, fate in ((CaptureStatus.HELD, "held"), (CaptureStatus.WITHDRAWN, "withdrawn")):
        if number := sum(capture.status is status for capture in study.captures):
            sentences.append(f"{count(number, 'further capture')} {fate}, and not counted.")
    return tuple(sentences)


def _names(captures: Sequence[Capture]) -> list[str]:
    """The numbers that the PACS shows, where they tell the captures apart; else their order."""
    if all(capture.number is not None for capture in captures):
        for names in (
            [f"{capture.number}" for capture in captures],
            [f"{capture.number} of series {capture.series_number}" for capture in captures],
        ):
            if len(set(names)) == len(names) and not any("None" in name for name in names):
                return names
    return [str(position) for position in range(1, len(captures) + 1)]


def _problem(status: CaptureStatus | Status, reason: str | None) -> str | None:
    if status.value == Status.ANALYSED:
        return None
    if status is CaptureStatus.PENDING:
        return "awaiting analysis"
    return f"{status}: {reason.removesuffix('.')}" if reason else str(status)
