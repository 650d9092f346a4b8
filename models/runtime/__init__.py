"""Runs the networks: a compiled graph on a CPU, and torch on a GPU."""

import ctypes
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from models.errors import ModelError
from models.findings import Rgb
from models.weights import Network, WeightSet

NETWORKS = (Network.DETECTOR, Network.CLASSIFIER, Network.CRCNET)
"""Those that need a runtime. The light's is small enough for NumPy."""
Outputs = tuple[NDArray[np.float32], ...]


class Runtime(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def chunk(self) -> int:
        """How many frames one thread should take at once."""

    def run(self, network: Network, images: Sequence[Rgb]) -> list[Outputs]:
        """The outputs for each image, which has the card's size. Any thread may call it."""


def resolve_device(device: str) -> str:
    """`cpu` or `cuda:N`. Without a GPU driver, it imports no torch to find out."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise ModelError(f"There is no device called '{device}'. Use auto, cpu, cuda or cuda:N.")
    if device == "cpu":
        return device
    count = _gpu_count()
    if device == "auto":
        return "cuda:0" if count else "cpu"
    index = int(device.partition(":")[2] or 0)
    if index >= count:
        raise ModelError(
            f"The device {device} was asked for, but PyTorch finds {count} usable GPUs. "
            "Check the NVIDIA driver and that PyTorch is a CUDA build, or use the device cpu."
        )
    return f"cuda:{index}"


def open_runtime(weights: WeightSet, device: str, cache_dir: Path | None, threads: int) -> Runtime:
    if (device := resolve_device(device)) == "cpu":
        from models.runtime.cpu import CpuRuntime

        return CpuRuntime(weights, cache_dir, threads)
    from models.runtime.cuda import CudaRuntime

    return CudaRuntime(weights, device)


def _gpu_count() -> int:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0
