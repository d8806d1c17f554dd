"""This process's place among the workers, and the few things that they tell each other."""

import atexit
import os
import socket
from dataclasses import dataclass
from typing import Self

import torch
import torch.distributed as dist
from torch import Tensor

from kshot.trainer.hardware import current_device


@dataclass(frozen=True)
class World:
    rank: int = 0
    size: int = 1

    @classmethod
    def current(cls) -> Self:
        return cls(dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else cls()

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def barrier(self) -> None:
        if self.size > 1:
            dist.barrier()

    def sum(self, values: Tensor) -> Tensor:
        if self.size > 1:
            values = values.clone()
            dist.all_reduce(values)
        return values

    def gather(self, values: Tensor, rows: range, total: int) -> Tensor:
        """All `total` rows, of which this worker has `rows`. Shares may differ in size."""
        whole = values.new_zeros(total, *values.shape[1:])
        whole[rows.start : rows.stop] = values
        return self.sum(whole)

    def exchange(self, *numbers: int) -> list[list[int]]:
        """For each number, every worker's value of it."""
        if self.size == 1:
            return [[number] for number in numbers]
        mine = torch.tensor([numbers], device=current_device())
        return self.gather(mine, range(self.rank, self.rank + 1), self.size).T.tolist()


def keep_on_loopback() -> None:
    """Makes this process's future process groups listen on the loopback interface only."""
    loopback = next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0"))
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = loopback


def join_process_group() -> None:
    """Joins torchrun's group, or forms one of this process alone, unless there already is one.

    It lasts as long as the process, because DeepSpeed keeps the first group that it sees.
    """
    if dist.is_initialized():
        return
    backend = "nccl" if torch.cuda.is_available() else "gloo"
    if dist.is_torchelastic_launched():
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        dist.init_process_group(backend)
    else:
        keep_on_loopback()
        os.environ["LOCAL_RANK"] = str(current_device().index or 0)  # DeepSpeed reads it
        store = dist.HashStore()  # type: ignore[attr-defined]
        dist.init_process_group(backend, store=store, rank=0, world_size=1)
    atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
