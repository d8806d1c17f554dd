"""What the cluster's nodes have, and how to divide it among workers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import ray
from ray._private.state import state
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from kshot.configs.errors import InputError
from kshot.configs.schema import Workers

Resources = dict[str, float]


@dataclass(frozen=True)
class Capacity:
    kind: str
    """What a worker needs: `GPU` if the cluster has any or can start any, and else `CPU`."""
    by_node: list[int]
    limit: int
    """With the nodes that an autoscaler may add."""

    @classmethod
    def now(cls) -> Self:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        scaled = state.get_max_resources_from_cluster_config() or {}
        kind = "GPU" if any(each.get("GPU") for each in (*nodes, scaled)) else "CPU"
        by_node = [int(node[kind]) for node in nodes if node.get(kind)]
        return cls(kind, by_node, max(sum(by_node), int(scaled.get(kind, 0))))

    @property
    def gpus(self) -> int:
        return sum(self.by_node) if self.kind == "GPU" else 0

    def require(self, workers: Workers) -> None:
        if workers.fewest > self.limit:
            raise InputError(
                f"workers={workers} needs {workers.fewest} {self.kind}s, "
                f"and the cluster can have {self.limit}"
            )

    def share(self, workers: int) -> Resources:
        """One worker's: a GPU, or as many cores as leave room for the others."""
        sizes = range(1, max(self.by_node, default=1) + 1) if self.kind == "CPU" else []
        fitting = [size for size in sizes if self.room({"CPU": size}) >= workers]
        return {self.kind: max(fitting, default=1)}

    def room(self, share: Resources) -> int:
        """How many workers the running nodes can hold."""
        return sum(int(size / share[self.kind] + 1e-6) for size in self.by_node)


def as_task(function: Callable[..., Any], share: Resources) -> Any:
    """A Ray task that holds one worker's resources."""
    return ray.remote(num_cpus=share.get("CPU", 0), num_gpus=share.get("GPU", 0))(function)


def on_every_node(task: Callable[[], Any]) -> dict[str, "ray.ObjectRef[Any]"]:
    """Starts `task` on each live node, however busy. The keys name the nodes for a person."""
    remote = ray.remote(num_cpus=0, max_retries=0)(lambda: task())
    return {
        f"node {node['NodeManagerAddress']} ({node['NodeID'][:6]})": remote.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        ).remote()
        for node in ray.nodes()
        if node["Alive"]
    }
