"""Where a stage runs: in this process, on torchrun's ranks, or on Ray."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar

from kshot.cluster.session import cluster_address, connected, is_embedded
from kshot.configs.errors import InputError
from kshot.configs.loading import values_of
from kshot.configs.paths import FILE_KEYS, MODEL_KEYS
from kshot.configs.schema import Settings, TrainingSettings, Workers
from kshot.console import note
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import Source, resolve_model
from kshot.trainer.progress import OnProgress

T = TypeVar("T")


class Executor:
    """Does everything in this process."""

    is_leader = True
    fewest_workers = 1

    def barrier(self) -> None:
        pass

    def connect(self) -> None:
        """For a stage that needs Ray."""
        raise InputError("preparing and searching need Ray: run them first, without torchrun")

    def compute(self, work: Callable[[OnProgress], T], on_progress: OnProgress) -> T:
        """For work that takes one device."""
        return work(on_progress)

    def train(self, work: Callable[[OnProgress], None], rows: int, on_progress: OnProgress) -> None:
        """Calls `work` on every worker. A step has `rows` to share, so more would be idle."""
        work(on_progress)

    def __reduce__(self) -> tuple[Any, ...]:
        return Executor, ()  # a stage that was sent to a worker stays there


class TorchrunExecutor(Executor):
    def __init__(self) -> None:
        from kshot.trainer.world import World, join_process_group

        join_process_group()
        self._world = World.current()
        self.is_leader, self.fewest_workers = self._world.is_leader, self._world.size

    def barrier(self) -> None:
        self._world.barrier()


class RayExecutor(Executor):
    """On a cluster, nothing heavy runs in this process. Else Ray starts when a stage needs it."""

    def __init__(self, settings: Settings, stack: ExitStack, on_cluster: bool) -> None:
        self._settings, self._stack, self._on_cluster = settings, stack, on_cluster
        self._workers = settings.workers if isinstance(settings, TrainingSettings) else None
        self.fewest_workers = self._workers.fewest if self._workers else 1

    def connect(self) -> None:
        self._stack.enter_context(connected(self._settings.address, self.fewest_workers))

        from kshot.cluster.nodes import Capacity

        Capacity.now().require(self._workers or Workers(1, 1))

    def check_cluster(self) -> None:
        self.connect()

        from kshot.cluster.checks import check_inputs, check_libraries, check_output

        check_libraries()
        check_output(Location.of(self._settings.output))
        check_inputs(_inputs(self._settings))

    def compute(self, work: Callable[[OnProgress], T], on_progress: OnProgress) -> T:
        if not self._on_cluster:
            return work(on_progress)

        from kshot.cluster.relay import run_on_one_worker

        return run_on_one_worker(work, on_progress)

    def train(self, work: Callable[[OnProgress], None], rows: int, on_progress: OnProgress) -> None:
        fewest, most = self._workers or (1, max(1, self._gpus()))
        workers = Workers(fewest, min(most, rows))
        if workers.most == 1 and not self._on_cluster:
            work(on_progress)
            return
        self.connect()

        from kshot.cluster.train import run_on_workers

        run_on_workers(work, workers, on_progress, note)

    def _gpus(self) -> int:
        if self._on_cluster:
            from kshot.cluster.nodes import Capacity

            return Capacity.now().gpus

        import torch

        return torch.cuda.device_count()


def executor_for(settings: Settings, stack: ExitStack) -> Executor:
    """A connection to Ray lasts until `stack` closes."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        return TorchrunExecutor()
    on_cluster = bool(cluster_address(settings.address)) and not is_embedded()
    executor = RayExecutor(settings, stack, on_cluster)
    if on_cluster:
        executor.check_cluster()
    return executor


def _inputs(settings: Settings) -> dict[str, Source]:
    values = values_of(settings)
    if not values.get("search.templates"):
        values.pop("search.generator", None)
    files = {key: Location.of(values[key]) for key in FILE_KEYS if values.get(key)}
    return files | {key: resolve_model(values[key]) for key in MODEL_KEYS if values.get(key)}
