"""What `colosight train --recipe` chooses between."""

from dataclasses import dataclass, replace

from models.errors import ModelError
from models.weights import Network


@dataclass(frozen=True)
class Recipe:
    architecture: str
    """A backbone. With -rgb it sees colour, and otherwise gray."""
    size: tuple[int, int]
    epochs: float
    batch: int
    rate: float
    """The learning rate."""
    backbone_rate: float | None = None
    teacher: "Recipe | None" = None
    """A larger network that is trained first, and then imitated."""
    frozen: tuple[str, ...] = ()
    """Parameters whose names hold one of these keep the values that they start with."""
    head_only: bool = False
    """CRCNet's head is fitted in one step, and its other layers stay ImageNet's."""
    finetune: bool = False
    """Start from trained weights, whose architecture and size then replace those above."""
    paper: bool = False
    """SGD with a stepped rate, the paper's loss and augmentation, and its fixed cutoff."""


_DETECTOR_TEACHER = Recipe("dinov2-small-rgb", (336, 336), 30, 32, 1e-3, backbone_rate=4e-5)
_DETECTOR = Recipe("convnext-atto", (288, 288), 250, 48, 2e-3, 7e-4, _DETECTOR_TEACHER)
_CLASSIFIER_TEACHER = Recipe("dinov2-small-rgb", (224, 224), 8, 32, 5e-4, backbone_rate=2e-5)
_CLASSIFIER = Recipe("convnext-atto-rgb", (192, 192), 25, 48, 1e-3, 4e-4, _CLASSIFIER_TEACHER)
_CRCNET = Recipe("densenet169", (224, 224), 10, 48, 1e-3, backbone_rate=1e-4)

# On a CPU, the finest stage and the depthwise kernels take half of the backward pass.
_EARLY = ("stem_", "stages_0", "conv_dw")
_QUICK_DETECTOR = Recipe("convnext-atto", (256, 256), 70, 16, 2e-3, 4e-4, frozen=_EARLY)
_QUICK_CLASSIFIER = Recipe("convnext-atto-rgb", (160, 160), 7, 16, 1e-3, 1.5e-4, frozen=_EARLY)


def _finetuned(recipe: Recipe) -> Recipe:
    gentle = replace(recipe, epochs=10, batch=16, rate=2e-4, backbone_rate=1e-4)
    return replace(gentle, teacher=None, frozen=_EARLY, finetune=True)


RECIPES = {
    Network.DETECTOR: {
        "finetune": _finetuned(_DETECTOR),
        "full": _DETECTOR,
        "quick": _QUICK_DETECTOR,
        # The paper gives no schedule for its two networks, so theirs is ours.
        "paper": Recipe("hsu", (128, 128), 80, 32, 0.01, paper=True),
        "paper-rgb": Recipe("hsu-rgb", (128, 128), 80, 32, 0.01, paper=True),
    },
    Network.CLASSIFIER: {
        "finetune": _finetuned(_CLASSIFIER),
        "full": _CLASSIFIER,
        "quick": _QUICK_CLASSIFIER,
        "paper": Recipe("hsu", (480, 640), 40, 32, 0.003, paper=True),
    },
    Network.CRCNET: {
        "finetune": _finetuned(_CRCNET),
        "full": _CRCNET,
        "quick": replace(_CRCNET, epochs=1, head_only=True),
        "paper": Recipe("densenet169", (224, 224), 80, 32, 0.001, paper=True),
    },
}


def find_recipe(network: Network, name: str) -> Recipe:
    if name not in RECIPES[network]:
        known = ", ".join(RECIPES[network])
        raise ModelError(f"The {network} has no recipe called {name}. Use one of {known}.")
    return RECIPES[network][name]
