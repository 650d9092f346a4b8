"""The networks in half precision on a GPU, replayed as CUDA graphs."""

import logging
import threading
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from models.errors import ModelError
from models.findings import Rgb
from models.networks.loading import load
from models.runtime import NETWORKS, Outputs
from models.weights import Network, WeightSet

log = logging.getLogger(__name__)

LARGEST_BATCH = 8


class CudaRuntime:
    """Each graph has its own stream, so one's transfers overlap another's compute.

    All GPU memory is taken at the start, and so no study can run out of it.
    """

    def __init__(self, weights: WeightSet, device: str) -> None:
        self.name = f"PyTorch {torch.__version__} fp16 on {torch.cuda.get_device_name(device)}"
        self.chunk = LARGEST_BATCH
        while not self._record(weights, device):
            torch.cuda.empty_cache()
            if self.chunk == 1:
                raise ModelError(
                    f"The GPU {device} has too little free memory for even one frame. "
                    "Free some, or use another device."
                )
            self.chunk //= 2
            log.warning("The GPU is short of memory, so batches are now of %d", self.chunk)

    def run(self, network: Network, images: Sequence[Rgb]) -> list[Outputs]:
        results: list[Outputs] = []
        for start in range(0, len(images), self.chunk):
            batch = images[start : start + self.chunk]
            results += self._graphs[network, 1 if len(batch) == 1 else self.chunk].replay(batch)
        return results

    def _record(self, weights: WeightSet, device: str) -> bool:
        """False if the memory ran out."""
        graphs = {}
        try:
            for network in NETWORKS:
                module = load(weights[network])
                module.to(device, torch.float16, memory_format=torch.channels_last)  # type: ignore[call-overload]
                for batch in {self.chunk, 1}:
                    shape = (batch, *weights[network].card.size, 3)
                    graphs[network, batch] = _Graph(module, shape, device)
        except torch.OutOfMemoryError:
            return False
        self._graphs = graphs
        return True


class _Graph:
    """One network at one batch size, from pinned bytes to pinned results."""

    @torch.no_grad()
    def __init__(self, module: nn.Module, shape: tuple[int, ...], device: str) -> None:
        self._module, self._lock = module, threading.Lock()
        self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self._images = torch.zeros(shape, dtype=torch.uint8).pin_memory()
        self._graph = torch.cuda.CUDAGraph()

        def forward() -> list[Tensor]:
            pixels = self._images.to(device, non_blocking=True).permute(0, 3, 1, 2).half()
            return [output.float() for output in module(pixels)]

        torch.cuda.synchronize(device)
        with torch.cuda.device(device), torch.cuda.stream(self._stream):
            self._results = [output.cpu().contiguous().pin_memory() for output in forward()]
            with torch.cuda.graph(self._graph, stream=self._stream):
                for result, output in zip(self._results, forward(), strict=True):
                    result.copy_(output, non_blocking=True)

    def replay(self, images: Sequence[Rgb]) -> list[Outputs]:
        with self._lock, torch.cuda.stream(self._stream):
            np.stack(images, out=self._images.numpy()[: len(images)])
            self._graph.replay()
            self._stream.synchronize()
            results = [result.numpy()[: len(images)].copy() for result in self._results]
        return list(zip(*results, strict=True))
