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

    def __init__(self, weights: WeightSet, device: str = "cpu") -> None:
        self._device = device
        self._networks = {network: load(weights[network]).to(device) for network in NETWORKS}

    @torch.inference_mode()
    def run(self, network: Network, images: Sequence[Rgb]) -> list[Outputs]:
        inputs = (torch.tensor(image, device=self._device)[None] for image in images)
        results = (self._networks[network](x.permute(0, 3, 1, 2).float()) for x in inputs)
        return [tuple(output[0].cpu().numpy() for output in outputs) for outputs in results]
