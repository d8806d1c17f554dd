"""Running a training stage on Ray Train, again and again if workers are lost or found.

Ray's own retries repeat any error, a bad setting too. Its elastic mode resizes in mid-step, and
waits three minutes for what a killed driver had reserved. So each attempt here has a fixed size.
"""

import logging
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.torch import TorchTrainer
from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError

from kshot.cluster.backend import ProcessGroup
from kshot.cluster.failures import causes, is_transient, unwrapping_input_errors
from kshot.cluster.nodes import Capacity, Resources, as_task, on_every_node
from kshot.cluster.relay import relayed
from kshot.cluster.session import environment, is_embedded
from kshot.configs.errors import InputError
from kshot.configs.schema import Workers
from kshot.trainer.progress import SAVED, OnProgress, Progress

Work = Callable[[OnProgress], None]

_MOST_FRUITLESS_ATTEMPTS = 3
_SECONDS_TO_PLACE, _SECONDS_TO_REPLACE = 10, 600


def run_on_workers(
    work: Work, workers: Workers, on_progress: OnProgress, note: Callable[[str], None]
) -> None:
    """Calls `work` on every worker, in one process group. It resumes from its own checkpoints."""
    furthest, fruitless, is_busy = 0, 0, False
    while True:
        share = Capacity.now().share(workers.most)
        count, is_busy = _count(workers, share, is_busy), False
        watcher = _Watcher(on_progress, share, missing=workers.most - count)
        try:
            with unwrapping_input_errors():
                patience = _SECONDS_TO_REPLACE if count == workers.fewest else 0
                relayed(partial(_fit, work, count, share, patience), watcher)
            return
        except _RoomForMore:
            note("  more workers are free: restarting from this checkpoint")
        except TrainingFailedError as error:
            is_busy = any(isinstance(e, WorkerGroupStartupTimeoutError) for e in causes(error))
            if is_busy:
                Capacity.now().require(workers)
                note(f"  waiting: {count} workers are not free")
                continue
            if not is_transient(error):
                raise
            fruitless = 1 if watcher.step > furthest else fruitless + 1
            furthest = max(furthest, watcher.step)
            if fruitless == _MOST_FRUITLESS_ATTEMPTS:
                raise InputError(f"{fruitless} attempts got no further. {error}") from None
            note("  a worker was lost: restarting from the last checkpoint")
            _wait_for_a_true_node_list()
        finally:
            watcher.close()


def _count(workers: Workers, share: Resources, is_busy: bool) -> int:
    """What is free counts only after a wait, since Ray is slow to report what was just freed."""
    room = Capacity.now().room(share)
    if is_busy:
        free = ray.available_resources()
        room = min(int(free.get(kind, 0) // size) for kind, size in share.items())
    return max(workers.fewest, min(room, workers.most))


def _wait_for_a_true_node_list() -> None:
    """Each node either answers, or is declared dead."""
    answers = list(on_every_node(int).values())
    ray.wait(answers, num_returns=len(answers), timeout=_SECONDS_TO_REPLACE)


def _fit(work: Work, count: int, share: Resources, patience: int, report: OnProgress) -> None:
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    timing = {
        "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": str(_SECONDS_TO_PLACE),
        "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
    }
    retries: dict[str, Any] = {"controller_failure_limit": patience // _SECONDS_TO_PLACE}
    # Ray's storage is a scratch folder, since it would resume by name without checking settings.
    with tempfile.TemporaryDirectory() as scratch, environment(timing):
        TorchTrainer(
            lambda: work(report),
            torch_config=ProcessGroup(store=Path(scratch) if is_embedded() else None),
            scaling_config=ScalingConfig(
                num_workers=count, use_gpu="GPU" in share, resources_per_worker=share
            ),
            run_config=RunConfig(storage_path=scratch, failure_config=FailureConfig(**retries)),
        ).fit()


class _RoomForMore(Exception):
    pass


class _Watcher:
    """Passes progress on, and ends an attempt at a checkpoint if it could have more workers."""

    def __init__(self, on_progress: OnProgress, share: Resources, missing: int) -> None:
        self.step = 0
        self._on_progress, self._share, self._missing = on_progress, share, missing
        self._scouts: list[ray.ObjectRef[int]] = []

    def __call__(self, progress: Progress) -> None:
        self.step = progress.done
        self._on_progress(progress)
        if self._missing and not self._scouts:
            # Waiting tasks make an autoscaler add nodes, and finish once there is room.
            scout = as_task(lambda: 0, self._share)
            self._scouts = [scout.remote() for _ in range(self._missing)]
        if SAVED in progress.figures and self._scouts and ray.wait(self._scouts, timeout=0)[0]:
            raise _RoomForMore

    def close(self) -> None:
        for scout in self._scouts:
            ray.cancel(scout)
