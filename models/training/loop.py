"""The optimisation that every network shares: schedule, averaging, checkpoints and resume."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from models.training.examples import Batch
from models.training.recipes import Recipe

CHECKPOINT_SECONDS = 60
WARM_UP = 0.04
Progress = Callable[[float, float], None]
"""Told the share of the run that is done, and the loss."""


@dataclass(frozen=True)
class Objective:
    """What to minimise."""

    network: nn.Module
    weights: Tensor
    """How often to draw each example."""
    loss: Callable[[Tensor], Tensor]
    """Of the examples with these indices."""
    helpers: nn.Module | None = None
    """Trained alongside the network, and then dropped."""


def pick(examples: Batch, indices: Tensor) -> Batch:
    return {name: tensor.index_select(0, indices) for name, tensor in examples.items()}


def optimise(
    objective: Objective,
    recipe: Recipe,
    *,
    seed: int,
    checkpoint: Path,
    progress: Progress,
    seconds: float = math.inf,
    validation_loss: Callable[[nn.Module], float] | None = None,
) -> tuple[nn.Module, float]:
    """The trained network, and the epochs that it got. It goes on from a checkpoint, if any.

    The result is a running average of the weights or, given `validation_loss`, the best epoch's.
    The schedule shrinks to end within `seconds`.
    """
    network = objective.network
    result = copy.deepcopy(network).eval()
    learner = nn.ModuleList([network, objective.helpers or nn.Identity()]).train()
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(not any(part in name for part in recipe.frozen))
    optimiser = _optimiser(learner, recipe)
    epoch = math.ceil(len(objective.weights) / recipe.batch)
    steps = max(1, round(recipe.epochs * epoch))
    backward = _backward(objective, learner, recipe.batch)

    parts = {"learner": learner, "result": result, "optimiser": optimiser}
    step, spent, best = 0, 0.0, math.inf
    if checkpoint.exists():
        saved = torch.load(checkpoint, "cpu", weights_only=True)
        step, spent, best = saved["position"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])  # type: ignore[attr-defined]

    averaged, current = _floats(result), _floats(network)
    saved_at = time.monotonic()
    start, done = saved_at - spent, max(step / steps, spent / seconds)
    while done < 1:
        # Seeding each step makes a resumed run draw what an unbroken one would have.
        torch.manual_seed(seed * 2**32 + step)
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * _schedule(done + 0.5 / steps, recipe)
        loss = backward()
        nn.utils.clip_grad_norm_(learner.parameters(), 5.0)
        optimiser.step()
        step += 1
        now = time.monotonic()
        done = max(step / steps, (now - start) / seconds)
        if validation_loss is None:
            torch._foreach_lerp_(averaged, current, min(1.0, 15 / step))
        elif step % epoch == 0 or done >= 1:
            if (latest := validation_loss(network)) < best:
                best = latest
                result.load_state_dict(network.state_dict())
            network.train()
        if now - saved_at > CHECKPOINT_SECONDS:
            state = {name: part.state_dict() for name, part in parts.items()}  # type: ignore[attr-defined]
            partial = checkpoint.with_suffix(".partial")
            torch.save({**state, "position": (step, now - start, best)}, partial)
            partial.replace(checkpoint)
            saved_at = now
        # Reading the loss waits for the GPU.
        if not loss.is_cuda or step % 10 == 0 or done >= 1:
            progress(min(done, 1), float(loss))
    return result, round(step / epoch, 2)


def _backward(objective: Objective, learner: nn.Module, batch: int) -> Callable[[], Tensor]:
    """A function that draws a batch, leaves its gradients in the learner and returns its loss."""
    device = next(learner.parameters()).device
    cumulative = (objective.weights.cumsum(0) / objective.weights.sum()).to(device)

    def backward() -> Tensor:
        learner.zero_grad()
        drawn = torch.searchsorted(cumulative, torch.rand(batch, device=device))
        loss = objective.loss(drawn.clamp(max=len(cumulative) - 1))
        loss.backward()  # type: ignore[no-untyped-call]
        return loss.detach()

    if device.type != "cuda":
        return backward

    # These networks are small, so launching their kernels one by one would take most of the time.
    stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
    stream.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.stream(stream):
        for _ in range(3):
            backward()
    torch.cuda.synchronize(device)
    learner.zero_grad()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        loss = backward()

    def replay(_recorded: object = backward) -> Tensor:
        """Holds on to the recorded function, since the graph reads the tensors that it owns."""
        graph.replay()
        return loss

    return replay


def _optimiser(learner: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    if recipe.paper:
        everything = [{"params": list(learner.parameters()), "peak": recipe.rate}]
        return torch.optim.SGD(everything, recipe.rate, momentum=0.9, weight_decay=1e-4)
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in learner.named_parameters():
        pretrained = name.startswith(("0.encoder", "0.features"))
        rate = recipe.backbone_rate if pretrained and recipe.backbone_rate else recipe.rate
        groups.setdefault((rate, 0.05 if parameter.ndim in (2, 4) else 0), []).append(parameter)
    return torch.optim.AdamW(
        [{"params": p, "peak": rate, "weight_decay": decay} for (rate, decay), p in groups.items()],
        fused=next(learner.parameters()).is_cuda,
    )


def _schedule(done: float, recipe: Recipe) -> float:
    if recipe.paper:
        # CRCNet's falls tenfold after each 20 of its 80 epochs.
        falls = (0.25, 0.5, 0.75) if recipe.architecture == "densenet169" else (0.7, 0.9)
        return 0.1 ** sum(done >= fall for fall in falls)
    return min(1, done / WARM_UP) * (1 + math.cos(math.pi * min(done, 1))) / 2


def _floats(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
