"""Guided Grad-CAM (Selvaraju et al., 2017): the pixels that make CRCNet say malignant.

It needs a backward pass, and so torch. A process that must stay small runs it as a child:
`python -P -m models.explain IMAGE OUT.png [WEIGHTS]`.
"""

import sys
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from models.crops import cut, resize
from models.errors import ModelError
from models.field import find_field
from models.findings import Box, Picture, Rgb
from models.networks.loading import load
from models.weights import Network, open_set

WIDEST = 1280


def guided_grad_cam(picture: Picture, weights: Path | None = None) -> Rgb:
    """The whole frame, dimmed and gray, with the evidence for malignancy lit up in it."""
    return _explained(picture.rgb(), weights)


def _explained(frame: Rgb, weights: Path | None) -> Rgb:
    scale = min(1, WIDEST / frame.shape[1])
    frame = resize(frame, (max(1, round(frame.shape[0] * scale)), round(frame.shape[1] * scale)))
    field = find_field(frame) or Box(0, 0, frame.shape[1], frame.shape[0])
    crcnet = open_set(weights)[Network.CRCNET]
    network = load(crcnet).requires_grad_(False)
    for module in network.modules():
        if isinstance(module, nn.ReLU):
            module.inplace = False
            module.register_full_backward_hook(_only_positive)
    view = resize(cut(frame, field), crcnet.card.size)
    pixels = torch.tensor(view)[None].permute(0, 3, 1, 2).float().requires_grad_()
    (logits,) = network(pixels)
    (gradient,) = torch.autograd.grad(logits.mean(), pixels)

    size = (field.width, field.height)
    coarse = cv2.resize(logits[0].detach().relu().numpy(), size, interpolation=cv2.INTER_CUBIC)
    evidence = coarse.clip(0) * cv2.resize(gradient[0].abs().amax(0).numpy(), size)
    levels = (255 * (evidence / max(np.quantile(evidence, 0.999), 1e-20)).clip(0, 1)).astype("u1")
    image = np.repeat(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)[..., None] // 3, 3, axis=2)
    inside = cut(np.asarray(image, np.uint8), field)
    np.maximum(inside, cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1], out=inside)
    return np.asarray(image, np.uint8)


def _only_positive(_module: nn.Module, into: Any, _out: Any) -> tuple[Tensor]:
    return (into[0].relu(),)


if __name__ == "__main__":
    source, target, *folder = sys.argv[1:]
    try:
        if (read := cv2.imread(source, cv2.IMREAD_COLOR_RGB)) is None:
            raise ModelError(f"{source} can't be decoded as an image.")
        explained = _explained(np.asarray(read, np.uint8), Path(folder[0]) if folder else None)
    except ModelError as error:
        sys.exit(str(error))
    cv2.imwrite(target, explained[..., ::-1])
