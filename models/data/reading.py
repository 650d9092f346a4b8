"""Recognises a data set's layout, and splits it by group."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from models.data.folders import read_classes, read_masked, subfolders
from models.data.manifest import read_manifest
from models.data.samples import Label, Sample, Split
from models.errors import ModelError

HELD_OUT = 0.15
"""The share of groups in val, and again in test, where the data name no split."""


def read_samples(paths: Sequence[Path], label_origin: str = "unstated") -> list[Sample]:
    """Every labelled image in these manifests and folders, each with a split."""
    by_image: dict[Path, Sample] = {}
    for path in paths:
        samples = _read(path, label_origin.casefold())
        if not samples:
            raise ModelError(
                f"{path} holds no labelled images. Give a manifest, a folder with images/ and "
                f"masks/, or a folder per class ({', '.join(Label)})."
            )
        for sample in samples:
            by_image.setdefault(sample.image.resolve(), sample)
    return _with_splits(list(by_image.values()))


def folds(samples: Sequence[Sample], count: int, rare: Callable[[Sample], bool]) -> list[int]:
    """Each sample's fold. Groups stay whole, and those with a rare label are dealt evenly."""
    special = {sample.group for sample in samples if rare(sample)}
    order = sorted({sample.group for sample in samples}, key=lambda g: (g in special, _draw(g)))
    fold = {group: position % count for position, group in enumerate(order)}
    return [fold[sample.group] for sample in samples]


def _read(path: Path, label_origin: str) -> list[Sample]:
    if not path.is_dir():
        return read_manifest(path, label_origin)
    for name in ("manifest.csv", "images.csv"):
        if (path / name).is_file():
            return read_manifest(path / name, label_origin)
    inside = subfolders(path)
    if {"images", "masks"} <= inside.keys():
        return read_masked(inside["images"], inside["masks"], label_origin)
    samples = read_classes(path, label_origin)
    if not samples and len(inside) == 1:  # An archive, unpacked into a folder of its own name.
        return _read(next(iter(inside.values())), label_origin)
    return samples


def _with_splits(samples: list[Sample]) -> list[Sample]:
    """A group's split depends on its name alone, so adding data never moves a patient."""
    named = {sample.group: sample.split for sample in samples if sample.split}

    def drawn(group: str) -> Split:
        draw = _draw(group)
        return Split.VAL if draw < HELD_OUT else Split.TEST if draw < 2 * HELD_OUT else Split.TRAIN

    return [replace(s, split=s.split or named.get(s.group) or drawn(s.group)) for s in samples]


def _draw(group: str) -> float:
    return int.from_bytes(hashlib.sha256(group.encode()).digest()[:6]) / 2**48
