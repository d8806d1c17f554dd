"""Ridge regression onto class indicators, whose leave-one-out predictions have a closed form."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Probe(NamedTuple):
    """A view's class scores are `features @ weight + bias`."""

    view: str
    weight: Tensor
    bias: Tensor
    left_out: Tensor
    """Each training example's scores from the probe fitted on all the others."""


def ridge_probes(
    view: str, features: Tensor, classes: Tensor, penalties: Sequence[float]
) -> Iterator[Probe]:
    """One probe for each penalty, from one decomposition. Every class weighs the same."""
    sizes = classes.bincount()
    weights = (len(classes) / len(sizes) / sizes[classes]).double()[:, None]
    targets = nn.functional.one_hot(classes).double() - 1 / len(sizes)

    mean = (weights * features).mean(0)
    centred = features - mean
    # Halfway to unit variance: a few huge dimensions are tamed, and quiet ones stay quiet.
    spread = centred.square().mean(0).sqrt()
    scale = 1 / (spread + spread.mean()).clamp(min=1e-6)
    scale /= (centred * scale).square().sum(1).mean().sqrt().clamp(min=1e-6)
    left, singular, right = torch.linalg.svd(weights.sqrt() * centred * scale, full_matrices=False)
    projected = left.T @ (weights.sqrt() * targets)

    for penalty in penalties:
        weight = scale[:, None] * (
            right.T @ (projected * (singular / (singular**2 + penalty))[:, None])
        )
        kept = singular**2 / (singular**2 + penalty)
        leverage = weights / len(classes) + left.square() @ kept[:, None]
        left_out = targets - (targets - centred @ weight) / (1 - leverage)
        yield Probe(view, weight, -mean @ weight, left_out)
