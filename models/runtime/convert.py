"""The child that turns weights into OpenVINO graphs.

It takes WEIGHTS CHECKSUM INT8 FOLDER, repeated. INT8 is True or False.
"""

import os
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import torch
from timm.layers.norm import LayerNorm2d
from torch import Tensor, nn

from models.errors import ModelError
from models.networks.int8 import quantise
from models.networks.loading import INT8_PREFIX, load
from models.runtime.vino import openvino
from models.weights import Weights, open_unfinished


def convert(weights: Weights, folder: Path, *, int8: bool) -> None:
    """The folder appears whole or not at all, even if this process is killed."""
    network, tensors = load(weights), weights.tensors()
    if int8 and any(name.startswith(INT8_PREFIX) for name in tensors):
        quantise(network, tensors)
    for name, module in list(network.named_modules()):
        if isinstance(module, LayerNorm2d):
            network.set_submodule(name, _ChannelNorm(module))
    example = torch.zeros(1, 3, *weights.card.size)
    with torch.no_grad():
        traced = torch.jit.trace(network, example, check_trace=False)  # type: ignore[no-untyped-call]
    steps = openvino.preprocess.PrePostProcessor(
        openvino.convert_model(traced, input=[list(example.shape)])
    )
    steps.input().tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
    steps.input().model().set_layout(openvino.Layout("NCHW"))
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        built = Path(scratch, "graph")
        openvino.save_model(steps.build(), built / "graph.xml", compress_to_fp16=False)
        for path in built.iterdir():
            with path.open("rb") as file:
                os.fsync(file.fileno())
        shutil.rmtree(folder, ignore_errors=True)
        built.rename(folder)


class _ChannelNorm(nn.Module):
    """The same norm without its two transposes, which OpenVINO spends a third of the time on."""

    def __init__(self, norm: LayerNorm2d) -> None:
        super().__init__()
        self.weight, self.bias, self.eps = norm.weight, norm.bias, norm.eps

    def forward(self, features: Tensor) -> Tensor:
        centred = features - features.mean(1, keepdim=True)
        standard = centred * ((centred * centred).mean(1, keepdim=True) + self.eps).rsqrt()
        return standard * self.weight.view(1, -1, 1, 1) + self.bias.view(1, -1, 1, 1)


if __name__ == "__main__":
    try:
        for path, checksum, int8, folder in zip(*[iter(sys.argv[1:])] * 4, strict=True):
            weights = replace(open_unfinished(Path(path)), checksum=checksum)
            convert(weights, Path(folder), int8=int8 == "True")
    except ModelError as error:
        sys.exit(str(error))
