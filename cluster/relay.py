"""Showing the progress of remote work in the thread that asked for it."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

import ray
from ray.util.queue import Queue

from kshot.cluster.failures import unwrapping_input_errors
from kshot.cluster.nodes import Capacity, as_task
from kshot.trainer.progress import OnProgress, Progress

T = TypeVar("T")

_SECONDS_BETWEEN_UPDATES = 0.25


def run_on_one_worker(work: Callable[[OnProgress], T], on_progress: OnProgress) -> T:
    """For work that wants a GPU, which the driver's node often lacks. Ray reruns it if lost."""
    task = as_task(lambda report: work(report), Capacity.now().share(1))
    with unwrapping_input_errors():
        result: T = relayed(lambda report: ray.get(task.remote(report)), on_progress)
    return result


def relayed(launch: Callable[[OnProgress], T], on_progress: OnProgress) -> T:
    """Gives `launch` a callback for its workers: `ray.train.report` is too slow for every step.

    If `on_progress` raises, so does the workers' next report, which ends their work.
    """
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    queue = Queue(actor_options={"num_cpus": 0, "label_selector": here})
    actor: Any = queue.actor
    result = Future[T]()

    def wait_for_result() -> None:
        try:
            result.set_result(launch(_Reporter(actor)))
        except BaseException as error:
            result.set_exception(error)
        if queue.actor:
            actor.put.remote(None)

    thread = threading.Thread(target=wait_for_result, daemon=True)
    thread.start()
    try:
        while (progress := queue.get()) is not None:
            on_progress(progress)
    except Exception:
        queue.shutdown(force=True)
        thread.join()  # whatever comes next may write where these workers do
        raise
    finally:
        queue.shutdown(force=True)
    return result.result()


@dataclass
class _Reporter:
    queue: Any
    last_sent: float = 0

    def __call__(self, progress: Progress) -> None:
        now = time.monotonic()
        is_news = progress.figures or progress.done == progress.total
        if is_news or now - self.last_sent > _SECONDS_BETWEEN_UPDATES:
            self.last_sent = now
            ray.get(self.queue.put.remote(progress))
