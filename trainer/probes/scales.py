"""Classes that lie along one or two scales, as star ratings do, whatever their labels say.

A few examples place a class on a scale better than they give it a direction of its own.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

_FOLDS = 16
_FEWEST_EXAMPLES = 4
_DOUBT = 4.0  # left-out scores share their training examples, so their evidence counts for less


class Rescoring(NamedTuple):
    """Better logits are `logits @ weight + bias`."""

    weight: Tensor
    bias: Tensor
    left_out: Tensor


def onto_scales(logits: Tensor, classes: Tensor) -> Rescoring:
    """A blend of no change and of one and two scales, each by how well it predicts unseen rows."""
    sizes = classes.bincount()
    options = [Rescoring(torch.eye(len(sizes)).double(), torch.zeros(len(sizes)).double(), logits)]
    if sizes.min() >= _FEWEST_EXAMPLES:
        ranks = range(1, min(3, len(sizes) - 1))
        options += [_cross_validated(logits, classes, rank) for rank in ranks]
    losses = [nn.functional.cross_entropy(o.left_out, classes, reduction="sum") for o in options]
    shares = (-torch.stack(losses) / _DOUBT).softmax(0)
    return Rescoring(
        *(torch.tensordot(shares, torch.stack(parts), 1) for parts in zip(*options, strict=True))
    )


def _cross_validated(logits: Tensor, classes: Tensor, rank: int) -> Rescoring:
    folds = classes.argsort(stable=True).argsort() % _FOLDS
    left_out = torch.empty_like(logits)
    for held in (folds == fold for fold in folds.unique()):
        weight, bias = _discriminant(logits[~held], classes[~held], rank)
        left_out[held] = logits[held] @ weight + bias
    return Rescoring(*_discriminant(logits, classes, rank), left_out)


def _discriminant(logits: Tensor, classes: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """Linear discriminant analysis in the directions along which the class means differ most."""
    sizes = classes.bincount()
    means = logits.new_zeros(len(sizes), len(sizes)).index_add(0, classes, logits) / sizes[:, None]
    centre = means.mean(0)
    spread = means - centre
    scales = torch.linalg.svd(spread - spread.mean(1, keepdim=True)).Vh[:rank].T
    places, errors = spread @ scales, (logits - means[classes]) @ scales
    covariance = errors.T @ errors / (len(classes) - len(sizes)) + 1e-6 * torch.eye(rank)
    pulls = torch.linalg.solve(covariance, places.T)
    weight = scales @ pulls
    return weight, (sizes / len(classes)).log() - centre @ weight - (places * pulls.T).sum(1) / 2
