"""The detector: a map of lesion logits at a quarter of the input's size."""

from torch import Tensor, nn
from torch.nn import functional

from models.networks.encoder import Encoder, conv_block

WIDTHS = (24, 48, 64, 96)
"""From fine to coarse. The fine levels cost most of the decoder's time, so they are narrow."""


class Detector(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder
        levels = zip(encoder.channels, WIDTHS, strict=True)
        self.laterals = nn.ModuleList(conv_block(inputs, width, 1) for inputs, width in levels)
        self.mixers = nn.ModuleList(
            conv_block(width, finer, 3)
            for width, finer in zip(WIDTHS, (WIDTHS[0], *WIDTHS), strict=False)
        )
        self.head = nn.Conv2d(WIDTHS[0], 1, 1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, -3)  # Few pixels are lesion.

    def forward(self, rgb: Tensor) -> tuple[Tensor]:
        return self.decode(self.encoder(rgb), rgb.shape[-1])

    def decode(self, maps: list[Tensor], input_size: int) -> tuple[Tensor]:
        merged = self.mixers[3](self.laterals[3](maps[3]))
        for level in (2, 1, 0):
            # A transformer's maps all have one size, so its fine levels are enlarged here.
            size = max(int(maps[level].shape[-1]), int(input_size) // (4 << level))
            lateral = self.laterals[level](maps[level])
            merged = self.mixers[level](_sized(merged, size) + _sized(lateral, size))
        return (self.head(merged),)


def _sized(features: Tensor, size: int) -> Tensor:
    if features.shape[-1] == size:
        return features
    return functional.interpolate(features, (size, size), mode="bilinear")
