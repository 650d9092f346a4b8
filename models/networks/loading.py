"""From a card to a network, and between networks and weights files."""

from pathlib import Path

import torch
from torch import nn

from models.errors import ModelError
from models.networks.classifier import Classifier
from models.networks.crcnet import CrcNet
from models.networks.detector import Detector
from models.networks.encoder import BACKBONES, Encoder
from models.networks.hsu import HsuClassifier, HsuDetector
from models.weights import Card, Network, Weights, write_weights

INT8_PREFIX = "int8."
"""Tensors under this name are activation ranges, and no part of the network."""


def build(card: Card, *, imagenet: bool = False) -> nn.Module:
    """With `imagenet`, it downloads the backbone's weights. Only training asks for that."""
    backbone = card.architecture.removesuffix("-rgb")
    gray = backbone == card.architecture
    match card.network, backbone:
        case Network.DETECTOR, "hsu":
            return HsuDetector(gray=gray)
        case Network.CLASSIFIER, "hsu":
            return HsuClassifier()
        case Network.CRCNET, "densenet169":
            return CrcNet(imagenet=imagenet)
        case Network.DETECTOR, _ if backbone in BACKBONES:
            return Detector(Encoder(backbone, card.size, gray=gray, imagenet=imagenet))
        case Network.CLASSIFIER, _ if backbone in BACKBONES:
            return Classifier(Encoder(backbone, card.size, gray=gray, imagenet=imagenet))
    raise ModelError(
        f"This version of Colosight has no {card.network} called {card.architecture}. "
        "Train the weights again with it."
    )


def load(weights: Weights) -> nn.Module:
    """The network in fp32, on the CPU, ready to predict."""
    network = build(weights.card)
    tensors = weights.tensors().items()
    state = {name: torch.tensor(v) for name, v in tensors if not name.startswith(INT8_PREFIX)}
    try:
        network.load_state_dict(state)
    except RuntimeError as error:
        raise ModelError(
            f"The tensors in {weights.path} don't fit a {weights.card.architecture} "
            f"{weights.card.network}. Train the weights again with this version of Colosight."
        ) from error
    return network.eval()


def save(path: Path, card: Card, network: nn.Module) -> Weights:
    tensors = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
    return write_weights(path, card, tensors)
