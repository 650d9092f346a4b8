"""The ImageNet feature pyramid that the detector and the classifier start from."""

from typing import Any

import timm
from torch import Tensor, nn

BACKBONES: dict[str, tuple[str, dict[str, Any]]] = {
    "convnext-atto": ("convnext_atto.d2_in1k", {}),
    "dinov2-small": ("vit_small_patch14_dinov2.lvd142m", {"out_indices": (2, 5, 8, 11)}),
}


def to_gray(rgb: Tensor) -> Tensor:
    """ITU-R BT.601 luma."""
    return 0.299 * rgb[:, 0:1] + 0.587 * rgb[:, 1:2] + 0.114 * rgb[:, 2:3]


def normalise(pixels: Tensor) -> Tensor:
    """ImageNet's mean and deviation, averaged over its channels."""
    return (pixels - 114.5) / 57.6


def conv_block(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Encoder(nn.Module):
    """Four feature maps, from fine to coarse."""

    def __init__(self, backbone: str, size: tuple[int, int], *, gray: bool, imagenet: bool) -> None:
        super().__init__()
        name, options = BACKBONES[backbone]
        if name.startswith("vit"):
            options = {**options, "img_size": size}
        self.gray = gray
        pyramid: Any = timm.create_model(
            name,
            pretrained=imagenet,
            features_only=True,
            in_chans=1 if gray else 3,
            drop_path_rate=0.1,
            **options,
        )
        self.backbone = pyramid
        self.channels: list[int] = pyramid.feature_info.channels()[-4:]

    def forward(self, rgb: Tensor) -> list[Tensor]:
        return list(self.backbone(normalise(to_gray(rgb) if self.gray else rgb)))[-4:]
