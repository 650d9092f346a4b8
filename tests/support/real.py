"""Real colonoscopy images from the shared data, as a tower's captures."""

import csv
import random

import numpy as np
from PIL import Image

from colosight.demo import phantom

FULL_HD = (1920, 1080)


def images(shared, content, count, seed=0, **columns):
    """Some `normal` or `polyp` images of the test split, as paths."""
    with (shared / "data" / "images.csv").open() as file:
        wanted = {"split": "test", "content": content, **columns}.items()
        rows = [row for row in csv.DictReader(file) if wanted <= row.items()]
    return [shared / "data" / row["image"] for row in random.Random(seed).sample(rows, count)]


def on_monitor(path, size=FULL_HD):
    picture = np.asarray(Image.open(path).convert("RGB"))
    return phantom.monitor(picture, size, ("ID: 0000000", "14/03/2025", "09:30:00", "CVP: 1"))


def real_study(shared, normal=80, polyps=20, seed=0, **attributes):
    """Datasets of 1080p JPEG captures, with the polyps anywhere among them."""
    paths = images(shared, "normal", normal, seed) + images(shared, "polyp", polyps, seed)
    random.Random(seed).shuffle(paths)
    return phantom.study(map(on_monitor, paths), **attributes)
