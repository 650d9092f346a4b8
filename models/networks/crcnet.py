"""CRCNet (Zhou et al., Nature Communications 2020): a DenseNet-169 with two outputs."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import densenet169

from models.networks.encoder import normalise


class CrcNet(nn.Module):
    """The logit of malignancy at each place. Its mean is the frame's logit.

    Pooling and the linear head commute, so this map is both the prediction and its Grad-CAM.
    """

    def __init__(self, *, imagenet: bool) -> None:
        super().__init__()
        self.features = densenet169().features
        self.head = nn.Conv2d(1664, 2, 1)
        if imagenet:
            self._grow_from_densenet121()

    def forward(self, rgb: Tensor) -> tuple[Tensor]:
        return self.decode(self.encode(rgb))

    def encode(self, rgb: Tensor) -> Tensor:
        return functional.relu(self.features(normalise(rgb)))

    def decode(self, features: Tensor) -> tuple[Tensor]:
        benign, malignant = self.head(features).unbind(1)
        return (malignant - benign,)

    @torch.no_grad()
    def _grow_from_densenet121(self) -> None:
        """Starts from DenseNet-121's features, whose layers are a prefix of each of our blocks.

        Inherited layers give zero weight to the new channels, so they compute what they did.
        """
        parent = timm.create_model("densenet121.ra_in1k", pretrained=True).state_dict()
        for name, ours in self.features.state_dict().items():
            theirs = parent.get(f"features.{name}")
            if theirs is None or theirs.ndim == 0:
                continue
            inputs = torch.arange(theirs.shape[1 if theirs.ndim == 4 else 0])
            if name.startswith(("denseblock4", "norm5")):
                inputs[512:] += 128  # Our last transition makes 640 channels, and theirs 512.
            if theirs.ndim == 4:
                ours[: len(theirs)] = 0
                ours[: len(theirs), inputs] = theirs
            else:
                ours[inputs] = theirs
