"""Reads a manifest: CSV rows that each say something about one image or one of its lesions."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from models.data.samples import Label, Lesion, Sample, Split, parse_label
from models.errors import ModelError
from models.findings import Box, Light

T = TypeVar("T")

COMPANIONS = ("lesions.csv", "appearance.csv")
"""Beside an images.csv, these are read as more rows of it."""
_LIGHTS = {"white": Light.WHITE, "wl": Light.WHITE, "wli": Light.WHITE} | dict.fromkeys(
    ("enhanced", "nbi", "fice", "bli", "lci", "i-scan", "iscan"), Light.ENHANCED
)
_SPLITS = {split.value: split for split in Split} | {"validation": Split.VAL, "valid": Split.VAL}
_APPEARANCES = {"malignant": True, "benign": False, "uncertain": None}


@dataclass(frozen=True)
class _Row:
    table: Path
    line: int
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def error(self, problem: str) -> ModelError:
        return ModelError(f"{self.table}, line {self.line}: {problem}")

    def path(self, column: str) -> Path:
        path = self.table.parent / self[column].replace("\\", "/")
        if not path.is_file():
            raise self.error(f"the {column} {path} doesn't exist. Paths start at the manifest.")
        return path


def read_manifest(path: Path, label_origin: str) -> list[Sample]:
    tables = [path]
    if path.name == "images.csv":
        tables += [path.with_name(name) for name in COMPANIONS if path.with_name(name).is_file()]
    by_image: dict[Path, list[_Row]] = {}
    for table in tables:
        for row in _rows(table):
            by_image.setdefault(row.path("image"), []).append(row)
    groups = _joined_groups(by_image)
    return [_sample(image, rows, groups[image], label_origin) for image, rows in by_image.items()]


def _rows(table: Path) -> Iterator[_Row]:
    try:
        text = table.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise ModelError(f"{table} can't be read ({error}). Save it as CSV in UTF-8.") from error
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter)
        try:
            lines = [(reader.line_num, [cell.strip() for cell in line]) for line in reader]
        except csv.Error as error:
            raise ModelError(f"{table} isn't a CSV file ({error}). Save it as one.") from error
        for position, (_, cells) in enumerate(lines[:20]):
            header = [cell.casefold().replace(" ", "_") for cell in cells]
            if "image" in header:
                for number, line in lines[position + 1 :]:
                    if any(line):
                        yield _Row(table, number, dict(zip(header, line, strict=False)))
                return
    raise ModelError(f"{table} has no column called 'image'. See docs/training.md for the columns.")


def _joined_groups(by_image: dict[Path, list[_Row]]) -> dict[Path, str]:
    """Images that share a patient, group, study or lesion, even through others, are one group."""
    parent: dict[str, str] = {}

    def root(key: str) -> str:
        while parent.setdefault(key, key) != key:
            parent[key] = parent[parent[key]]
            key = parent[key]
        return key

    first = {}
    for image, rows in by_image.items():
        columns = ("patient", "group", "study_uid", "lesion")
        keys = [f"{name} {row[name]}" for row in rows for name in columns if row[name]]
        first[image] = keys[0] if keys else rows[0]["image"]
        for key in keys:
            low, high = sorted((root(key), root(first[image])))
            parent[high] = low
    return {image: root(key) for image, key in first.items()}


def _sample(image: Path, rows: Sequence[_Row], group: str, label_origin: str) -> Sample:
    def first(column: str) -> _Row:
        return next((row for row in rows if row[column]), rows[0])

    def choice(column: str, choices: dict[str, T]) -> T | None:
        word = first(column)[column].casefold()
        if word and word not in choices:
            raise first(column).error(f"{column} is '{word}'. Use one of {', '.join(choices)}.")
        return choices.get(word)

    content = first("content")["content"].casefold()
    mask = first("mask").path("mask") if first("mask")["mask"] else None
    said = [lesion for row in rows if (lesion := _lesion(row, label_origin))]
    lesions = tuple(lesion for lesion in said if lesion.label != Label.NORMAL)
    whole = Label.POLYP if content == "polyp-crop" else parse_label(content)
    normal = whole == Label.NORMAL or len(lesions) < len(said)
    if normal and lesions:
        raise rows[0].error(f"{image.name} is both normal and has a lesion. Remove one of the two.")
    if not lesions and not normal and (whole or mask):
        lesions = (Lesion(whole or Label.POLYP, origin=label_origin),)

    cancers = [lesion for lesion in lesions if lesion.label == Label.CANCER]
    malignant: bool | None = bool(cancers) if lesions or normal else None
    origin = cancers[0].origin if cancers else ""
    if not cancers and first("appearance")["appearance"]:
        malignant, origin = choice("appearance", _APPEARANCES), "model-labelled appearance"
    elif not cancers and any(lesion.label == Label.NICE_3 for lesion in lesions):
        malignant = None
    return Sample(
        image=image,
        group=group,
        mask=mask,
        lesions=lesions,
        normal=normal,
        close_up=content == "polyp-crop",
        malignant=malignant,
        malignancy_origin=origin,
        light=choice("light", _LIGHTS),
        split=choice("split", _SPLITS),
        source=first("source")["source"],
        study_uid=first("study_uid")["study_uid"],
    )


def _lesion(row: _Row, label_origin: str) -> Lesion | None:
    box = _box(row)
    if not (box or row["label"]):
        return None
    label = parse_label(row["label"] or "polyp")
    if label is None:
        raise row.error(f"label is '{row['label']}'. Use one of {', '.join(Label)}.")
    return Lesion(label, box, row["lesion"], (row["label_origin"] or label_origin).casefold())


def _box(row: _Row) -> Box | None:
    cells = [row[column] for column in "xywh"]
    if not any(cells):
        return None
    problem = "x, y, w and h must be four numbers of pixels, with w and h above 0."
    try:
        box = Box(*(round(float(cell.replace(",", "."))) for cell in cells))
    except (ValueError, OverflowError):
        raise row.error(problem) from None
    if min(box.x, box.y) < 0 or min(box.width, box.height) < 1:
        raise row.error(problem)
    return box
