"""Reads labels from the way that images lie in folders."""

import logging
from pathlib import Path

from models.data.samples import IMAGE_SUFFIXES, Label, Lesion, Sample, parse_label
from models.errors import ModelError

log = logging.getLogger(__name__)


def subfolders(folder: Path) -> dict[str, Path]:
    """By their names in lower case, without hidden ones."""
    children = sorted(folder.iterdir())
    return {path.name.casefold(): path for path in children if path.is_dir() and _visible(path)}


def read_masked(images: Path, masks: Path, label_origin: str) -> list[Sample]:
    """Kvasir-SEG's layout: each image has a mask of the same name."""
    by_name = {path.relative_to(masks).with_suffix(""): path for path in _images(masks)}
    samples = []
    for image in _images(images):
        mask = by_name.get(image.relative_to(images).with_suffix(""))
        if mask is None:
            raise ModelError(f"{image} has no mask of the same name in {masks}. Add or remove it.")
        lesions = (Lesion(Label.POLYP, origin=label_origin),)
        group, source = _group(image, images), images.resolve().parent.name
        samples.append(Sample(image, group, mask, lesions, malignant=False, source=source))
    return samples


def read_classes(folder: Path, label_origin: str) -> list[Sample]:
    """GastroVision's layout: a folder for each class."""
    samples, unknown = [], []
    for path in subfolders(folder).values():
        label = parse_label(path.name)
        if label is None:
            unknown.append(path.name)
            continue
        normal = label == Label.NORMAL
        samples += [
            Sample(
                image,
                _group(image, path),
                lesions=() if normal else (Lesion(label, origin=label_origin),),
                normal=normal,
                malignant=None if label == Label.NICE_3 else label == Label.CANCER,
                malignancy_origin=label_origin,
                source=folder.resolve().name,
            )
            for image in _images(path)
        ]
    if samples and unknown:
        log.warning("Left out, since their names are no label: %s", ", ".join(unknown))
    return samples


def _images(folder: Path) -> list[Path]:
    paths = sorted(folder.rglob("*"))
    return [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES and _visible(path)]


def _visible(path: Path) -> bool:
    return not path.name.startswith((".", "__"))


def _group(image: Path, folder: Path) -> str:
    """A subfolder is a patient, also across classes. A loose image stands alone."""
    parts = image.relative_to(folder).parts
    return parts[0] if len(parts) > 1 else f"{folder.name}/{image.name}"
