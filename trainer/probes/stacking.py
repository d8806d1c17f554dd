"""Weighing the probes by their left-out predictions, which also calibrates their sum."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor, nn

# A few dozen examples cannot tell close probes apart, so their weights are pulled together.
_PULL_TOGETHER = 20.0
_USUAL_TOTAL, _LOG_TOTAL_SPREAD = 2.0, 2.5


def stack_weights(
    scores: Tensor, pooled: Sequence[bool], offset: Tensor, classes: Tensor
) -> Tensor:
    """Weights, none negative, for `scores` of [probes, examples, classes] with unit spread.

    The `pooled` probes count even with no evidence; any other has to earn its weight.
    """
    is_pooled = torch.tensor(pooled)

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights = torch.tensor(values, requires_grad=True)
        logits = torch.tensordot(weights, scores, dims=1) + offset
        together = weights[is_pooled]
        prior = (
            _PULL_TOGETHER * (together - together.mean()).square().sum()
            + ((together.sum() / _USUAL_TOTAL).log() / _LOG_TOTAL_SPREAD).square()
            + weights[~is_pooled].square().sum()
        )
        loss = nn.functional.cross_entropy(logits, classes, reduction="sum") + prior / 2
        return loss.item(), torch.autograd.grad(loss, weights)[0].numpy()

    start = np.full(len(scores), 1 / len(scores))
    with torch.enable_grad():
        best = minimize(
            objective, start, jac=True, method="L-BFGS-B", bounds=[(1e-6, None)] * len(start)
        )
    return torch.from_numpy(best.x)
