"""The two networks of Hsu et al., Sensors 2021, as its Tables 3 and 4 give them."""

import torch
from torch import Tensor, nn

from models.networks.encoder import normalise, to_gray

GRID = 16
ANCHORS = ((16, 16), (32, 32), (24, 48), (48, 24), (60, 80), (108, 72), (216, 144), (180, 180))
ANCHOR_FRAME = (384, 288)
"""The paper doesn't say. Some anchors exceed its input, and fit its training images."""


def _block(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.Conv2d(outputs, outputs, (3, 1), padding=(1, 0), bias=False),
        nn.Conv2d(outputs, outputs, (1, 3), padding=(0, 1), bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class HsuDetector(nn.Module):
    """Takes 128 x 128. Gives a row for each anchor and cell: logit, x0, y0, x1, y1 from 0 to 1."""

    anchors: Tensor
    cells: Tensor

    def __init__(self, *, gray: bool) -> None:
        super().__init__()
        self.gray = gray
        self.layers = nn.Sequential(
            _block(1 if gray else 3, 16),
            nn.MaxPool2d(2),
            _block(16, 32),
            nn.MaxPool2d(2),
            _block(32, 64),
            nn.MaxPool2d(2),
            _block(64, 128),
            _block(128, 128),
            _block(128, 128),
            # Table 3 has 24 filters, which can't hold eight anchors.
            nn.Conv2d(128, 5 * len(ANCHORS), 1),
        )
        anchors = torch.tensor(ANCHORS) / torch.tensor(ANCHOR_FRAME)
        cells = torch.cartesian_prod(torch.arange(GRID), torch.arange(GRID)).flip(1)
        self.register_buffer("anchors", anchors.repeat_interleave(GRID**2, 0), persistent=False)
        self.register_buffer("cells", cells.repeat(len(ANCHORS), 1).float(), persistent=False)

    def forward(self, rgb: Tensor) -> tuple[Tensor]:
        raw = self.layers(normalise(to_gray(rgb) if self.gray else rgb)).float()
        rows = raw.reshape(-1, len(ANCHORS), 5, GRID**2).transpose(2, 3).flatten(1, 2)
        centres = (self.cells + rows[..., 1:3].sigmoid()) / GRID
        halves = self.anchors * rows[..., 3:5].clamp(-4, 4).exp() / 2
        return (torch.cat([rows[..., :1], centres - halves, centres + halves], 2),)


class HsuClassifier(nn.Module):
    """Takes 480 x 640. Its outputs are those of `Classifier`, with type 3 never called."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _block(1, 16),
            nn.MaxPool2d(2, 2),
            _block(16, 16),
            nn.MaxPool2d(2, 2),
            _block(16, 32),
            nn.MaxPool2d(2, 3),
            _block(32, 32),
            nn.MaxPool2d(2, 3),
            _block(32, 64),
            nn.MaxPool2d(2, 3),
            _block(64, 64),
            # Table 4 has stride 1, which wouldn't give its 2 x 3.
            nn.MaxPool2d(2, 2),
            nn.Flatten(),
        )
        self.head = nn.Linear(64 * 2 * 3, 2)

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        features = self.layers(normalise(to_gray(rgb)))
        hyperplastic, neoplastic = self.head(features).unbind(1)
        logit = neoplastic - hyperplastic
        return torch.stack([logit, torch.full_like(logit, -20)], 1), features
