"""The loop over a model's layers, on one row of real tokens."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kshot.data_pipeline.batches import Packed
from kshot.trainer.architectures.base import Architecture
from kshot.trainer.attention import Groups


class Unpadded(Architecture):
    _compiled: Callable[[Tensor, Packed, torch.dtype], Tensor] | None = None

    @abstractmethod
    def embed(self, packed: Packed) -> Tensor:
        """[tokens, width]"""

    @abstractmethod
    def attend(self, layer: Any, states: Tensor, layout: Groups) -> Tensor:
        """A layer's part in which tokens mix."""

    @abstractmethod
    def feed_forward(self, layer: Any, context: Tensor, states: Tensor) -> Tensor:
        """The rest of the layer, which takes each token alone."""

    def states(
        self, packed: Packed, rows: np.ndarray, dtype: torch.dtype, inner: Sequence[int] = ()
    ) -> list[Tensor]:
        *lower, last = self.layers
        states, groups = self.embed(packed), Groups.of(packed, self.base.device, dtype)
        entering = {}
        if self._compiled and self.base.training:
            states = self._compiled(states, packed, dtype)
        else:
            for number, layer in enumerate(lower):
                if number in inner:
                    entering[number] = states
                states = self.feed_forward(layer, self.attend(layer, states, groups), states)
        entering[len(lower)] = states
        # After the last attention tokens no longer mix, so only the rows asked for need computing.
        wanted = self._tensor(rows)
        context = self.attend(last, states, groups)[wanted]
        return [self.feed_forward(last, context, states[wanted]), *map(entering.__getitem__, inner)]
