"""From a pair's similarity to each relation, to the relations that it has."""

import torch
from torch import Tensor

# Beside the best relation, another must be at least this share as far above the threshold.
_SHARE_OF_THE_BEST = 0.75


def decide(scores: Tensor, reverse: Tensor, threshold: float) -> Tensor:
    """Which of the [pairs, relations] hold. `reverse` is each pair's other direction, or itself.

    A relation holds in its better direction only; in a tie, in the one that comes first.
    """
    comes_first = (torch.arange(len(scores)) <= reverse)[:, None]
    margins = (scores - threshold).masked_fill(scores < scores[reverse], -torch.inf)
    holds = (margins > 0) & (margins >= _SHARE_OF_THE_BEST * margins.amax(-1, keepdim=True))
    return holds & (comes_first | (scores != scores[reverse]))
