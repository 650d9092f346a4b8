"""The networks in plain fp32 torch: the reference that the tuned paths are held to."""

from collections.abc import Sequence

import torch

from models.findings import Rgb
from models.networks.loading import load
from models.runtime import NETWORKS, Outputs
from models.weights import Network, WeightSet


class EagerRuntime:
    chunk = 1
    name = f"PyTorch {torch.__version__} eager fp32"

    def __init__(self, weights: WeightSet) -> None:
        self._networks = {network: load(weights[network]) for network in NETWORKS}

    @torch.inference_mode()
    def run(self, network: Network, images: Sequence[Rgb]) -> list[Outputs]:
        inputs = (torch.tensor(image)[None].permute(0, 3, 1, 2).float() for image in images)
        return [tuple(out[0].numpy() for out in self._networks[network](x)) for x in inputs]
