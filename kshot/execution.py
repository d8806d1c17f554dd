"""Choosing where a stage runs: in this process, on torchrun's ranks, or on Ray."""

import os
from collections.abc import Callable
from contextlib import ExitStack

from kshot.cluster.session import cluster_address, connected
from kshot.configs.errors import InputError
from kshot.configs.schema import Settings, TrainingSettings
from kshot.data_pipeline.storage import Location
from kshot.trainer.progress import OnProgress


class Executor:
    """Ray starts when a stage first needs it, and lasts until `stack` closes."""

    def __init__(self, settings: Settings, stack: ExitStack) -> None:
        self._output = settings.output
        training = settings if isinstance(settings, TrainingSettings) else None
        self._address = cluster_address(training.address) if training else None
        self._stack = stack
        self._under_torchrun = "TORCHELASTIC_RUN_ID" in os.environ
        self.is_leader, self.workers = True, training.workers if training else 1
        if self._under_torchrun:
            from kshot.trainer.world import World, join_process_group

            join_process_group()
            self.is_leader, self.workers = World.current().is_leader, World.current().size

    def barrier(self) -> None:
        if self._under_torchrun:
            from kshot.trainer.world import World

            World.current().barrier()

    def connect(self) -> None:
        if self._under_torchrun:
            raise InputError("preparing needs Ray: run `kshot prepare` first, without torchrun")
        self._stack.enter_context(connected(self._address, self.workers))

    def train(self, stage: Callable[[OnProgress], None], on_progress: OnProgress) -> None:
        is_alone = self.workers == 1 and not self._address
        if self._under_torchrun or is_alone:
            stage(on_progress)
            return
        self.connect()

        from kshot.cluster.train import run_on_workers

        run_on_workers(stage, self.workers, Location.of(self._output), on_progress)
