"""Figures on their way out of the loop: averaged, checked, and written to TensorBoard."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from kshot.configs.errors import InputError
from kshot.data_pipeline.storage import Location


class Monitor:
    """Averages figures between logs, so that a GPU is waited for only then."""

    def __init__(self, name: str, writer: SummaryWriter | None, folder: Location | None) -> None:
        self._name = name
        self._folder = folder
        self._writer = writer
        self._window: dict[str, list[Tensor | float]] = defaultdict(list)
        self.restart_clock()

    def restart_clock(self) -> None:
        self._started = time.perf_counter()

    def add(self, figures: Mapping[str, Tensor | float]) -> None:
        for name, value in figures.items():
            self._window[name].append(value)

    def log(self, step: int) -> dict[str, float]:
        """The means since the last log. Raises if training has diverged."""
        means = {name: float(sum(values)) / len(values) for name, values in self._window.items()}
        if not all(map(math.isfinite, means.values())):
            raise InputError(
                f"{self._name}: the loss is not finite by step {step}; "
                f"lower {self._name}.lr, or raise the precision"
            )
        seconds = time.perf_counter() - self._started
        means["tokens_per_second"] = float(sum(self._window["tokens"])) / seconds
        self._window.clear()
        self.write(step, means)
        return means

    def write(self, step: int, figures: Mapping[str, float]) -> None:
        if self._writer:
            for name, value in figures.items():
                self._writer.add_scalar(f"{self._name}/{name}", value, step)
            self._writer.flush()

    def publish(self) -> None:
        """A bucket gets the curves with each checkpoint, so a lost worker takes no more along."""
        if self._writer and self._folder and not self._folder.is_local:
            Location.of(self._writer.get_logdir()).copy_to(self._folder)


@contextmanager
def monitoring(name: str, tensorboard: Location | None, resumed_at: int) -> Iterator[Monitor]:
    with ExitStack() as stack:
        writer, folder = None, tensorboard / name if tensorboard else None
        if folder:
            local = stack.enter_context(folder.uploading())
            # What an interrupted run logged after its last checkpoint is hidden.
            writer = stack.enter_context(SummaryWriter(local, purge_step=resumed_at + 1))
        yield Monitor(name, writer, folder)
