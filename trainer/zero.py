"""The engine on DeepSpeed: ZeRO stages 0 to 3, with the optimizer optionally on the CPU."""

import logging
import sys
from contextlib import redirect_stdout
from typing import Any

from torch import Tensor, nn

from kshot.configs.schema import Optimization
from kshot.data_pipeline.batches import Packed
from kshot.trainer.encoder import Encoder, Features
from kshot.trainer.engine import Engine, Tensors
from kshot.trainer.world import World

with redirect_stdout(sys.stderr):  # its log keeps this stream, and standard output is for results
    import deepspeed
    from deepspeed import utils as partitions

# DeepSpeed's default of 500M elements allocates 2 GB whatever the model's size.
_BUCKET_ELEMENTS = 25_000_000


class ZeroEngine(Engine):
    """DeepSpeed sees an fp32 model: the encoder does its own autocast, as on one worker."""

    has_whole_gradients = False

    def __init__(self, encoder: Encoder, settings: Optimization, stage: int, offload: bool) -> None:
        super().__init__(encoder, settings)
        self._stage = stage
        self._world = World.current()
        partitions.logger.setLevel(logging.ERROR)
        # Otherwise CPU runs need a compiler, for an operator that only inference uses.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
        config = _deepspeed_config(stage, offload, settings.clip)
        self._engine, self._partitioned, *_ = deepspeed.initialize(
            model=encoder, optimizer=self.optimizer, config=config
        )

    def forward(self, packed: Packed) -> Features:
        return Features(*self._engine(packed))

    def backward(self, loss: Tensor) -> None:
        self._engine.backward(loss * self._world.size, scale_wrt_gas=False)  # DeepSpeed averages

    def weights(self) -> Tensors:
        if self._stage < 3:
            return super().weights() if self._world.is_leader else {}
        return self._collect(partitions.safe_get_full_fp32_param)

    def moments(self, kind: str) -> Tensors:
        if self._stage == 0:
            return super().moments(kind)
        self._link_state()
        return self._collect(partitions.safe_get_full_optimizer_state, kind)

    def restore_moments(self, moments: dict[str, Tensors], updates: int) -> None:
        if self._stage == 0:
            super().restore_moments(moments, updates)
            return
        if self._stage == 3:
            self._create_state(self._partitioned.fp32_partitioned_groups_flat, updates)
        else:
            self._create_state(self._partitioned.single_partition_of_fp32_groups, updates)
        self._link_state()
        for kind, tensors in moments.items():
            for name, parameter in self.parameters.items():
                self._restore(parameter, kind, tensors[name])

    def _restore(self, parameter: Any, kind: str, whole: Tensor) -> None:
        if self._stage < 3:
            partitions.safe_set_full_optimizer_state(parameter, whole, kind)
            return
        # Stage 3's own setter hangs when the workers do not divide the tensor evenly.
        size = parameter.ds_tensor.ds_numel
        padded = nn.functional.pad(whole.flatten(), (0, size * self._world.size - whole.numel()))
        mine = padded.view(self._world.size, size)[self._world.rank]
        partitions.safe_set_local_optimizer_state(parameter, mine, kind)

    def _update(self) -> None:
        self._engine.step()

    def _link_state(self) -> None:
        """Stages 1 and 2 link parameters to their moments before the second group has any."""
        if self._stage < 3:
            self._partitioned._relink_hp_params_optimizer_state()

    def _collect(self, assemble: Any, *arguments: str) -> Tensors:
        """Every worker takes part, and only the leader keeps the result."""
        tensors = {}
        for name, parameter in self.parameters.items():
            whole = assemble(parameter, *arguments)
            if self._world.is_leader:
                tensors[name] = whole.detach().to("cpu", copy=True)
        return tensors


def _deepspeed_config(stage: int, offload: bool, clip: float | None) -> dict[str, Any]:
    return {
        # The loop decides batch sizes and when to step; DeepSpeed only needs a number here.
        "train_micro_batch_size_per_gpu": 1,
        "managed_gradient_accumulation": False,
        "gradient_clipping": clip or 0.0,
        "zero_force_ds_cpu_optimizer": False,
        "zero_optimization": {
            "stage": stage,
            "overlap_comm": False,
            "reduce_bucket_size": _BUCKET_ELEMENTS,
            "allgather_bucket_size": _BUCKET_ELEMENTS,
            "stage3_param_persistence_threshold": 0,
            "offload_optimizer": {"device": "cpu" if offload else "none"},
        },
    }
