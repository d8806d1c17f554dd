"""What the loop needs to know of a training method."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from kshot.configs.schema import Optimization
from kshot.data_pipeline.batches import Batch, Packed
from kshot.trainer.encoder import Features, Head, side_by_side

Forward = Callable[[Packed], Features]
Loss = Callable[[Tensor, Tensor], dict[str, Tensor]]
"""From the global batch's vectors and labels to a `loss`, and anything else worth logging."""


@dataclass(frozen=True)
class Validation:
    score: Callable[[Forward], float]
    """Higher is better. Every worker calls it, and gets the same result."""
    every: int


@dataclass(frozen=True)
class Objective:
    name: str
    steps: int
    optimization: Optimization
    batch: Callable[[int, int, int], Batch]
    """From the step, the worker's rank and the number of workers to that worker's rows."""
    loss: Loss
    validation: Validation | None = None
    head: Head = side_by_side
