"""White or enhanced light, judged from the tissue's colours. DICOM has no code for it."""

import cv2
import numpy as np
from numpy.typing import NDArray

from models.crops import resize
from models.field import lit
from models.findings import Rgb
from models.weights import Tensors

SIZE = (72, 72)
LIMIT = 4
"""In deviations. It keeps one odd feature from outvoting the rest."""
_QUANTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


def colour_features(view: Rgb) -> NDArray[np.float32]:
    """The tissue's hues, and how red and blue follow green, at large and in fine detail.

    Vessels darken each band by an amount that depends on the light and not on the colour balance.
    """
    small = resize(view, SIZE)
    exposed = lit(small) & (cv2.inRange(small, (31, 0, 0), (249, 249, 249)) > 0)
    inside = np.flatnonzero(cv2.erode(exposed.view(np.uint8), np.ones((3, 3), np.uint8)))
    if len(inside) < 50:
        inside = np.arange(exposed.size)
    logs = np.log(small + np.float32(8))
    detail = (logs - cv2.blur(logs, (3, 3))).reshape(-1, 3)[inside].clip(-0.08, 0.08)
    tissue = logs.reshape(-1, 3)[inside]
    red, green, blue = tissue.T
    hues = np.stack([red - green, green - blue, red + blue - 2 * green])
    features = [np.sort(hues)[:, (_QUANTILES * (len(inside) - 1)).astype(int)].ravel()]
    for changes in (tissue - tissue.mean(0), detail):
        spread = changes.T @ changes / len(inside) + 1e-7 * np.eye(3)
        slopes = spread[1, ::2] / spread[1, 1]
        features += [slopes, np.sqrt((spread.diagonal()[::2] / spread[1, 1] - slopes**2).clip(0))]
    darkest_first = hues[:2, np.argsort(green)]
    features += [darkest_first[:, : len(inside) // 8].mean(1)]
    features += [darkest_first[:, -len(inside) // 20 :].mean(1)]
    return np.concatenate(features, dtype=np.float32)


def enhanced_logit(features: NDArray[np.float32], tensors: Tensors) -> NDArray[np.float32]:
    """A perceptron with one hidden layer. Takes one frame's features, or rows of them."""
    standard = ((features - tensors["mean"]) / tensors["deviation"]).clip(-LIMIT, LIMIT)
    hidden = np.maximum(standard @ tensors["hidden.weight"] + tensors["hidden.bias"], 0)
    return np.asarray((hidden @ tensors["output.weight"] + tensors["output.bias"])[..., 0])
