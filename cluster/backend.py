"""How Ray Train's workers find each other."""

import os
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import ray
from ray.train.torch import TorchConfig
from ray.train.torch import config as torch_backend

from kshot.trainer.world import keep_on_loopback


@dataclass
class ProcessGroup(TorchConfig):
    store: Path | None = None
    """On one machine workers meet through a file here: torch's TCP store listens everywhere."""

    @property
    def backend_cls(self) -> type["_Backend"]:
        return _Backend


class _Backend(torch_backend._TorchBackend):
    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        if backend_config.store is None:
            worker_group.execute(_use_rays_interface)
            super().on_start(worker_group, backend_config)
            return
        worker_group.execute(keep_on_loopback)
        worker_group.execute(torch_backend._set_torch_distributed_env_vars)
        group = {
            "backend": "nccl" if worker_group.get_resources_per_worker().get("GPU") else "gloo",
            "world_size": len(worker_group),
            "init_method": (backend_config.store / uuid.uuid4().hex).as_uri(),
        }
        start, join = worker_group.execute_single_async, torch_backend._setup_torch_process_group
        ray.get([start(rank, join, world_rank=rank, **group) for rank in range(len(worker_group))])

    def on_shutdown(self, worker_group: Any, backend_config: Any) -> None:
        """The workers end anyway, and leaving the group first waits 30 s for any that is lost."""


def _use_rays_interface() -> None:
    """gloo goes by the host's name, which often resolves to loopback."""
    mine = ray.util.get_node_ip_address()
    for name, addresses in psutil.net_if_addrs().items():
        if any(each.address == mine for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
