"""The frames kept from a clip, each with what the models said when it was sampled."""

from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from models.findings import Box, Finding, FrameResult, Light, Status, Typing
from service.store.tables.findings import KeyFrame


def key_frame(
    capture_id: int, number: int, jpeg: bytes, result: FrameResult, tracks: Sequence[int]
) -> KeyFrame:
    said: dict[str, Any] = asdict(result) | {"heat_map": None, "tracks": list(tracks)}
    for finding in said["findings"]:
        finding["appearance"] = finding["appearance"].tolist()
    return KeyFrame(capture_id=capture_id, number=number, jpeg=jpeg, result=said)


def keep_only(session: Session, capture_id: int, numbers: Collection[int]) -> None:
    own = KeyFrame.capture_id == capture_id
    spare = set(session.scalars(select(KeyFrame.number).where(own))).difference(numbers)
    if spare:
        session.execute(delete(KeyFrame).where(own, KeyFrame.number.in_(spare)))


def results(
    session: Session, capture_id: int, tracks: Collection[int]
) -> list[tuple[int, FrameResult, list[int]]]:
    """Each key frame's number, its result with only these tracks' findings, and their tracks."""
    stored = select(KeyFrame.number, KeyFrame.result).where(KeyFrame.capture_id == capture_id)
    found = []
    for number, said in session.execute(stored.order_by(KeyFrame.number)):
        kept = [
            pair for pair in zip(said["tracks"], said["findings"], strict=True) if pair[0] in tracks
        ]
        result = FrameResult(
            status=Status(said["status"]),
            field=said["field"] and Box(*said["field"]),
            light=said["light"] and Light(said["light"]),
            intervention=said["intervention"],
            findings=tuple(_finding(finding) for _, finding in kept),
        )
        found.append((number, result, [track for track, _ in kept]))
    return found


def _finding(said: dict[str, Any]) -> Finding:
    return Finding(
        box=Box(*said["box"]),
        outline=tuple(map(tuple, said["outline"])),
        score=said["score"],
        typing=said["typing"] and Typing(**said["typing"]),
        too_small=said["too_small"],
        appearance=np.array(said["appearance"], np.float32),
    )
