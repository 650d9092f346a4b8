"""Weights files: fp16 safetensors, each with a card that says how to use it. Imports no torch."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from models.errors import ModelError
from models.findings import ModelSet

SHIPPED = Path(__file__).parent
Tensors = Mapping[str, NDArray[Any]]


class Network(StrEnum):
    DETECTOR = "detector"
    CLASSIFIER = "classifier"
    CRCNET = "crcnet"
    LIGHT = "light"

    @property
    def file_name(self) -> str:
        return f"{self}.safetensors"


THRESHOLDS = {
    Network.DETECTOR: {"finding"},
    Network.CLASSIFIER: {
        "neoplastic",
        "surely_non_neoplastic",
        "surely_neoplastic",
        "same_lesion",
        "other_lesion",
    },
    Network.CRCNET: {"malignant_frame", "malignant_score"},
    Network.LIGHT: {"enhanced"},
}
PATHOLOGY = frozenset({"pathology", "histology"})


@dataclass(frozen=True)
class Card:
    """What travels with one network's weights."""

    network: Network
    architecture: str
    size: tuple[int, int]
    """The input's height and width. It is RGB from 0 to 255, and the network normalises it."""
    thresholds: Mapping[str, float] = field(default_factory=dict)
    slope: float = 1.0
    intercept: float = 0.0
    nice_3: bool = False
    """The classifier has seen NICE type 3, and so may name it."""
    label_origins: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    trained_on: tuple[str, ...] = ()
    """Study UIDs, including those of the weights that these started from."""
    training: Mapping[str, Any] = field(default_factory=dict)
    figures: Mapping[str, float] = field(default_factory=dict)
    """Measured on the held-out images that the thresholds were chosen on."""

    def probability(self, logit: Any) -> Any:
        """The calibrated probability of a logit, or of each in an array."""
        return 0.5 + 0.5 * np.tanh((self.slope * np.float64(logit) + self.intercept) / 2)


@dataclass(frozen=True)
class Weights:
    """A file that has been checked."""

    path: Path
    card: Card
    checksum: str

    def tensors(self) -> Tensors:
        """Read afresh, so that no process holds a second copy of a network."""
        found, tensors = _read(self.path)
        if found.checksum != self.checksum:
            raise ModelError(f"{self.path} was replaced while in use. Restart Colosight.")
        return tensors


WeightSet = Mapping[Network, Weights]


def describe(folder: Path | None = None) -> ModelSet:
    """Checks the weights that this folder selects, and names them. Raises ModelError."""
    return model_set(open_set(folder), runtime="not loaded")


def open_set(folder: Path | None = None) -> WeightSet:
    """Each network from the folder, or the shipped one where the folder has none."""
    own = set(folder.glob("*.safetensors")) if folder else set()
    names = [network.file_name for network in Network]
    if folder and not own:
        raise ModelError(
            f"The weights folder {folder} is missing or holds none of {', '.join(names)}. "
            "Name the folder that `colosight train` wrote."
        )
    # A misnamed file would otherwise leave the shipped network serving, unnoticed.
    for path in own:
        if path.name not in names:
            raise ModelError(f"{path} is none of {', '.join(names)}. Rename or remove it.")
    paths = {name: SHIPPED / name for name in names} | {path.name: path for path in own}
    return {network: open_weights(paths[network.file_name], network) for network in Network}


def open_weights(path: Path, network: Network) -> Weights:
    """One file that is ready to serve as this network."""
    weights, _ = _read(path)
    if weights.card.network != network:
        raise ModelError(
            f"{path} holds the {weights.card.network}, not the {network}. "
            f"Rename it to {weights.card.network.file_name}."
        )
    if set(weights.card.thresholds) != THRESHOLDS[network]:
        raise ModelError(f"{path} has no thresholds. Finish it with `colosight train --resume`.")
    return weights


def open_unfinished(path: Path) -> Weights:
    """A file that training wrote on its way, with no thresholds yet."""
    return _read(path)[0]


def model_set(weights: WeightSet, runtime: str) -> ModelSet:
    checksums = "".join(weights[network].checksum for network in Network)
    cards = [weights[network].card for network in Network]
    origins = set(weights[Network.CRCNET].card.label_origins)
    return ModelSet(
        digest=hashlib.sha256(checksums.encode()).hexdigest()[:16],
        runtime=runtime,
        thresholds={name: value for card in cards for name, value in card.thresholds.items()},
        demonstration=not (origins and origins <= PATHOLOGY),
        trained_on=frozenset(uid for card in cards for uid in card.trained_on),
    )


def write_weights(path: Path, card: Card, tensors: Tensors) -> Weights:
    """Replaces the file in one step, so that a reader never sees half of it."""
    stored = {
        name: np.array(tensor, np.float16 if tensor.dtype.kind == "f" else None, order="C")
        for name, tensor in tensors.items()
    }
    if not all(np.isfinite(tensor).all() for tensor in stored.values()):
        raise ModelError(f"Training the {card.network} diverged. Try again with another --seed.")
    text = json.dumps(asdict(card), sort_keys=True)
    checksum = _checksum(text, stored)
    partial = path.with_suffix(".partial")
    partial.write_bytes(save(stored, {"card": text, "sha256": checksum}))
    partial.replace(path)
    return Weights(path, card, checksum)


def _read(path: Path) -> tuple[Weights, Tensors]:
    advice = "Copy it again, or make it with `colosight train`."
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, TypeError) as error:
        raise ModelError(f"{path} can't be read as safetensors ({error}). {advice}") from error
    if "card" not in metadata:
        raise ModelError(f"{path} has no Colosight model card. {advice}")
    if metadata.get("sha256") != _checksum(metadata["card"], tensors):
        raise ModelError(f"{path} is damaged: its checksum doesn't match. {advice}")
    try:
        fields = json.loads(metadata["card"])
        fields = {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
        card = Card(Network(fields.pop("network")), **fields)
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path} is for another version of Colosight. {advice}") from error
    return Weights(path, card, metadata["sha256"]), tensors


def _checksum(card: str, tensors: Tensors) -> str:
    digest = hashlib.sha256(card.encode())
    for name in sorted(tensors):
        digest.update(f"{name}{tensors[name].shape}".encode())
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()
