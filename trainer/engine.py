"""The small interface between the loop and whatever holds the weights, in plain torch."""

from typing import Any, cast

import torch
from torch import Tensor, nn

from kshot.configs.schema import Optimization
from kshot.data_pipeline.batches import Packed
from kshot.trainer.encoder import Encoder, Features

MOMENTS = ("exp_avg", "exp_avg_sq")

Tensors = dict[str, Tensor]
"""Whole tensors on the CPU, by parameter name."""


class Engine:
    """One worker's AdamW. `ZeroEngine` is the same on many, where every call is collective."""

    has_whole_gradients = True

    def __init__(self, encoder: Encoder, settings: Optimization) -> None:
        self.encoder = encoder
        self.parameters = {
            name: tensor
            for name, tensor in encoder.model.named_parameters()
            if tensor.requires_grad
        }
        matrices = [tensor for tensor in self.parameters.values() if tensor.ndim > 1]
        biases_and_norms = [tensor for tensor in self.parameters.values() if tensor.ndim == 1]
        groups: list[dict[str, Any]] = [
            {"params": matrices, "weight_decay": settings.weight_decay},
            {"params": biases_and_norms, "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, fused=True)
        self._clip = settings.clip
        self._table = cast(nn.Embedding, encoder.model.get_input_embeddings())
        # A step uses few of the table's rows, and a new dense gradient costs a CPU more than all
        # of a small batch's products. So the rows' gradients are added into one that stays.
        self._table.sparse = self.has_whole_gradients and encoder.device.type == "cpu"
        if self._table.sparse and self._table.weight.requires_grad:
            self._table.weight.grad = torch.zeros_like(self._table.weight)

    def forward(self, packed: Packed) -> Features:
        features: Features = self.encoder(packed)
        return features

    def backward(self, loss: Tensor) -> None:
        """Gradients add up over calls and over workers."""
        loss.backward()

    def step(self, lr: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        self._update()

    def weights(self) -> Tensors:
        return {
            name: value.detach().to("cpu", copy=True) for name, value in self.parameters.items()
        }

    def moments(self, kind: str) -> Tensors:
        state = self.optimizer.state
        # A weight that the model never uses has no state.
        return {
            name: (state[weight][kind] if state[weight] else torch.zeros_like(weight)).cpu()
            for name, weight in self.parameters.items()
        }

    def restore_moments(self, moments: dict[str, Tensors], updates: int) -> None:
        self._create_state(list(self.parameters.values()), updates)
        for kind, tensors in moments.items():
            for name, parameter in self.parameters.items():
                self.optimizer.state[parameter][kind].copy_(tensors[name])

    def _update(self) -> None:
        if self._clip:
            nn.utils.clip_grad_norm_(self.parameters.values(), self._clip, foreach=True)
        self.optimizer.step()
        table = self._table.weight.grad if self._table.sparse else None
        self.optimizer.zero_grad()
        self._table.weight.grad = None if table is None else table.zero_()

    def _create_state(self, optimized: list[Tensor], updates: int) -> None:
        """Adam makes its state only in its first step, and corrects its bias by `step`."""
        for tensor in optimized:
            state = {kind: torch.zeros_like(tensor) for kind in MOMENTS}
            state["step"] = torch.tensor(float(updates), device=tensor.device)
            self.optimizer.state[tensor] = state
