"""What kshot needs of a masked language model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

from kshot.configs.errors import InputError
from kshot.data_pipeline.batches import Packed
from kshot.trainer.hardware import to_device


class Architecture(ABC):
    """Calls the model's own submodules, so its weights keep their names and ZeRO-3 its hooks."""

    def __init__(self, model: PreTrainedModel) -> None:
        self.model: Any = model
        self.base: Any = model.base_model

    @staticmethod
    def first_position(config: PreTrainedConfig) -> int:
        return 0

    @property
    def layers(self) -> nn.ModuleList:
        """Empty where they share their weights."""
        lists = (module for module in self.base.modules() if isinstance(module, nn.ModuleList))
        count = self.base.config.num_hidden_layers
        return next((each for each in lists if len(each) == count), nn.ModuleList())

    @abstractmethod
    def states(
        self, packed: Packed, rows: np.ndarray, dtype: torch.dtype, inner: Sequence[int] = ()
    ) -> list[Tensor]:
        """The last layer's states at `rows`, and then all that enter each of the `inner` layers."""

    @abstractmethod
    def fill_masks(self, states: Tensor) -> Tensor:
        """The language-model head's logits."""

    def classify(self, states: Tensor) -> Tensor:
        """The stock classification head's logits, from [sequences, 1, width] at `[CLS]`."""
        raise InputError(f"a '{self.base.config.model_type}' model needs a prompt.template")

    def compile_training(self) -> None:
        raise InputError(f"compile=true does not work with '{self.base.config.model_type}' models")

    def freeze(self, layers: int) -> None:
        """The embeddings, and this many of the lowest layers."""
        getattr(self.base, "embeddings", self.base.get_input_embeddings()).requires_grad_(False)
        self.layers[:layers].requires_grad_(False)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return to_device(values, self.base.device)
