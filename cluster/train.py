"""Running a training stage on Ray Train's workers, with their progress shown by the driver."""

import logging
import signal
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.train import FailureConfig, RunConfig, ScalingConfig
from ray.train.torch import TorchConfig, TorchTrainer
from ray.train.torch import config as torch_backend
from ray.util.queue import Queue

from kshot.cluster.failures import unwrapping_input_errors
from kshot.cluster.session import is_embedded
from kshot.configs.errors import InputError
from kshot.data_pipeline.storage import Location
from kshot.trainer.progress import OnProgress, Progress
from kshot.trainer.world import keep_on_loopback

_SECONDS_BETWEEN_UPDATES = 0.25


def run_on_workers(
    stage: Callable[[OnProgress], None], workers: int, scratch: Location, on_progress: OnProgress
) -> None:
    """Calls `stage` on every worker, inside one torch process group."""
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    # Resuming is the loop's job, since Ray would resume by name without checking the settings.
    name = f".ray-{uuid.uuid4().hex}"
    with tempfile.TemporaryDirectory() as folder, _relaying(on_progress) as report:
        trainer = TorchTrainer(
            lambda: stage(report),
            torch_config=_LoopbackConfig(store=Path(folder)) if is_embedded() else TorchConfig(),
            scaling_config=_scaling(workers),
            run_config=RunConfig(
                name=name,
                storage_path=scratch.path,
                storage_filesystem=scratch.filesystem,
                failure_config=FailureConfig(max_failures=0, controller_failure_limit=2),  # type: ignore[call-arg]
            ),
        )
        on_interrupt = signal.getsignal(signal.SIGINT)
        try:
            with unwrapping_input_errors():
                trainer.fit()
        except SystemExit:  # Ray answers Ctrl-C by exiting as if all had gone well
            raise KeyboardInterrupt from None
        finally:
            if signal.getsignal(signal.SIGINT) is not on_interrupt:
                signal.signal(signal.SIGINT, on_interrupt)
            (scratch / name).remove_folder()


def _scaling(workers: int) -> ScalingConfig:
    resources = ray.cluster_resources()
    if gpus := int(resources.get("GPU", 0)):
        if is_embedded() and workers > gpus:
            raise InputError(
                f"workers={workers}, and this machine has {gpus} GPU(s); "
                "lower it, or set CUDA_VISIBLE_DEVICES= to train on the CPU"
            )
        return ScalingConfig(num_workers=workers, use_gpu=True)
    smallest_node = min(
        node["Resources"]["CPU"] for node in ray.nodes() if node["Resources"].get("CPU")
    )
    cores = max(1, int(min(resources["CPU"] // workers, smallest_node)))
    return ScalingConfig(num_workers=workers, resources_per_worker={"CPU": cores})


@contextmanager
def _relaying(on_progress: OnProgress) -> Iterator[OnProgress]:
    """A callback for workers. `ray.train.report` is a barrier, too slow to call every step."""
    queue = Queue(actor_options={"num_cpus": 0})

    def relay() -> None:
        while (progress := queue.get()) is not None:
            on_progress(progress)

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield _Reporter(queue)
    finally:
        queue.put(None)
        thread.join()
        queue.shutdown(force=True)


@dataclass
class _Reporter:
    queue: Queue
    last_sent: float = 0

    def __call__(self, progress: Progress) -> None:
        now = time.monotonic()
        if now - self.last_sent > _SECONDS_BETWEEN_UPDATES or progress.done == progress.total:
            self.last_sent = now
            self.queue.put(progress)


@dataclass
class _LoopbackConfig(TorchConfig):
    """Workers meet through a file, because torch's TCP store listens on every interface."""

    store: Path = Path()

    @property
    def backend_cls(self) -> type["_LoopbackBackend"]:
        return _LoopbackBackend


class _LoopbackBackend(torch_backend._TorchBackend):
    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        worker_group.execute(keep_on_loopback)
        worker_group.execute(torch_backend._set_torch_distributed_env_vars)
        group = {
            "backend": "nccl" if worker_group.get_resources_per_worker().get("GPU") else "gloo",
            "world_size": len(worker_group),
            "init_method": (backend_config.store / uuid.uuid4().hex).as_uri(),
        }
        start, join = worker_group.execute_single_async, torch_backend._setup_torch_process_group
        ray.get([start(rank, join, world_rank=rank, **group) for rank in range(len(worker_group))])
