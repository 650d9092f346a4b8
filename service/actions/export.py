"""Turn the site's captures, pathology and corrections into a training manifest."""

import csv
import hmac
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw
from sqlalchemy import select

from models.findings import UnreadableError
from service.clinical.terms import Histology
from service.errors import UserError
from service.media.stored import open_frame
from service.store import site
from service.store.database import Store
from service.store.evidence import histologies
from service.store.tables.findings import Finding, Frame
from service.store.tables.studies import Capture, CaptureStatus, Edit

_COLUMNS = [
    "image",
    "mask",
    "x",
    "y",
    "w",
    "h",
    "label",
    "label_origin",
    "lesion",
    "group",
    "study_uid",
    "light",
    "source",
]
_LABELS = {
    Histology.NORMAL: "non-neoplastic",
    Histology.INFLAMMATORY: "non-neoplastic",
    Histology.HYPERPLASTIC: "hyperplastic",
    Histology.SERRATED: "serrated",
    Histology.ADENOMA: "adenoma",
    Histology.OTHER_NEOPLASM: "neoplastic",
    Histology.CANCER: "cancer",
}


@dataclass
class Exported:
    manifest: Path
    frames: int = 0
    unreadable: int = 0


def export_manifest(store: Store, folder: Path, who: str) -> Exported:
    """Write each frame that pathology or a person has spoken of. The models' word isn't enough."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} isn't an empty folder. Name a new one.")
    with store.write() as session:
        key = site.secret(session, "pseudonyms").encode()
        session.add(Edit(who=who, what="Exported a training manifest."))
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)

    exported = Exported(folder / "manifest.csv")
    with store.read() as session, exported.manifest.open("w", encoding="utf-8", newline="") as file:
        results = histologies(session)
        writer = csv.DictWriter(file, _COLUMNS)
        writer.writeheader()
        found = select(Finding.frame_id, Finding.lesion_id, Finding.rejected, Finding.score)
        spoken_of = {
            frame_id
            for frame_id, lesion_id, rejected, score in session.execute(found)
            if rejected or score is None or lesion_id in results
        }
        for frame in (session.get_one(Frame, frame_id) for frame_id in sorted(spoken_of)):
            if frame.mark or frame.capture.status is not CaptureStatus.ANALYSED:
                continue
            try:
                shared = _save(store, frame, folder) | _origin(frame.capture, key)
            except UnreadableError:
                exported.unreadable += 1
                continue
            writer.writerows(shared | lesion for lesion in _lesions(frame, results))
            exported.frames += 1
    return exported


def _save(store: Store, frame: Frame, folder: Path) -> dict[str, Any]:
    """Only the field of view, since the panel beside it shows the patient's name."""
    picture = Image.fromarray(open_frame(store, frame.capture_id, frame.number).rgb())
    mask = Image.new("L", picture.size)
    for finding in frame.findings:
        if not finding.rejected:
            ImageDraw.Draw(mask).polygon([tuple(point) for point in finding.outline], fill=255)
    names = {"image": f"images/{frame.id}.jpg", "mask": f"masks/{frame.id}.png"}
    x, y, width, height = frame.field_of_view
    corners = (x, y, x + width, y + height)
    picture.crop(corners).save(folder / names["image"], quality=95, subsampling=0)
    mask.crop(corners).save(folder / names["mask"])
    return names | {"light": frame.light, "source": "site"}


def _origin(capture: Capture, key: bytes) -> dict[str, Any]:
    pseudonym = hmac.new(key, str(capture.study.patient_id).encode(), "sha256").hexdigest()[:16]
    return {"group": f"patient-{pseudonym}", "study_uid": capture.study.uid}


def _lesions(frame: Frame, results: dict[int, Histology]) -> Iterator[dict[str, Any]]:
    left, top, *_ = frame.field_of_view
    standing = [finding for finding in frame.findings if not finding.rejected]
    if not standing:
        yield {"label": "normal", "label_origin": "clinician"}
    for finding in standing:
        x, y, width, height = finding.box
        histology = results.get(finding.lesion_id or 0)
        yield {
            "x": max(x - left, 0),
            "y": max(y - top, 0),
            "w": width,
            "h": height,
            "label": _LABELS[histology] if histology else "polyp",
            "label_origin": "pathology" if histology else "",
            "lesion": f"lesion-{finding.lesion_id}",
        }
