"""Dynamic loss scaling for fp16, the same on either engine.

Gradients are scaled back as they reach each parameter, so clipping and ZeRO see their true size.
With `torch.amp.GradScaler`, DeepSpeed's stages 1 to 3 would clip them while still scaled.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from kshot.trainer.engine import Engine
from kshot.trainer.world import World

_STEPS_BEFORE_GROWTH = 1000


@dataclass
class LossScale:
    """The part that checkpoints keep."""

    factor: float = 2.0**12
    clean_steps: int = 0
    skipped_steps: int = 0


class LossScaler:
    """Does nothing unless the encoder computes in fp16."""

    def __init__(self, engine: Engine, world: World, scale: LossScale) -> None:
        self._optimizer = engine.optimizer
        self._world = world
        self._scale = scale
        self._enabled = engine.encoder.compute_dtype == torch.float16
        self._gradient_sum = torch.zeros((), device=engine.encoder.device)
        if self._enabled:
            for parameter in engine.parameters.values():
                parameter.register_hook(self._unscale)

    def scaled(self, loss: Tensor) -> Tensor:
        return loss * self._scale.factor if self._enabled else loss

    def before_update(self) -> None:
        """After an overflow on any worker, has all of them skip the update and halve the factor."""
        if not self._enabled:
            return
        overflowed = ~self._world.sum(self._gradient_sum).isfinite()
        self._gradient_sum.zero_()
        # Fused AdamW reads this attribute, and leaves weights and moments alone if it is set.
        self._optimizer.found_inf = overflowed.float()  # type: ignore[attr-defined]
        scale = self._scale
        if overflowed:
            scale.factor /= 2
            scale.clean_steps = 0
            scale.skipped_steps += 1
        else:
            scale.clean_steps += 1
            if scale.clean_steps % _STEPS_BEFORE_GROWTH == 0:
                scale.factor *= 2

    def _unscale(self, gradient: Tensor) -> Tensor:
        gradient = gradient / self._scale.factor
        self._gradient_sum += gradient.sum()
        return gradient
