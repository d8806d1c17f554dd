"""N-way K-shot accuracy. A sentence is encoded at most once bare and once with its prompt."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from kshot.data_pipeline.randomness import seeded
from kshot.data_pipeline.records import Example
from kshot.data_pipeline.relations.episodes import ExamplePool, Task
from kshot.trainer.diagnosis import diagnose_classes
from kshot.trainer.objective import Forward
from kshot.trainer.progress import OnProgress, ignore_progress
from kshot.trainer.relations.losses import accuracy_by_episode
from kshot.trainer.relations.vectors import Vectors
from kshot.trainer.world import World

_ROWS_AT_ONCE = 2048


class Score(NamedTuple):
    accuracy: float
    interval: float
    """Half the width of the 95% interval over draws of episodes."""


class NoneOfTheAbove(NamedTuple):
    rate: float
    """The share of queries whose relation is not in their episode."""
    threshold: float


class Outcome(NamedTuple):
    queries: np.ndarray
    """Example indices, [episodes, way, queries]."""
    logits: Tensor
    """[episodes, way, queries, way]"""
    accuracies: Tensor
    """[episodes]"""

    def score(self) -> Score:
        return Score(round(float(self.accuracies.double().mean()), 5), interval_of(self.accuracies))

    def diagnosis(self, pool: ExamplePool, examples: Sequence[Example]) -> dict[str, Any]:
        confidence, chosen = self.logits.softmax(-1).max(-1)
        relations = pool.labels[self.queries[..., 0]]
        predicted = np.take_along_axis(relations, chosen.flatten(1).numpy(), axis=1)
        return diagnose_classes(
            list(map(str, pool.relations)),
            texts=[example.marked() for example in examples],
            rows=self.queries.ravel(),
            truth=pool.labels[self.queries.ravel()],
            predicted=predicted.ravel(),
            confidence=confidence.numpy().ravel(),
        )


def play_episodes(
    forward: Forward,
    pool: ExamplePool,
    tasks: Sequence[Task],
    episodes: int,
    seed: int,
    world: World,
    on_progress: OnProgress = ignore_progress,
    none: NoneOfTheAbove | None = None,
) -> tuple[dict[Task, Outcome], int]:
    """Each task's outcome, and how many sequences lost context to the length limit."""
    drawn = {task: pool.draw(seeded(seed, "scoring", *task), task, episodes) for task in tasks}
    outsiders = {t: pool.outsiders(seeded(seed, "none", *t), drawn[t]) for t in tasks if none}
    is_support, is_query = np.zeros((2, len(pool.labels)), bool)
    for task, examples in drawn.items():
        is_support[examples[..., : task.shot]] = True
        is_query[examples[..., task.shot :]] = is_query[outsiders.get(task, [])] = True
    needed = np.flatnonzero(is_support), np.flatnonzero(is_query)
    vectors, outcomes = Vectors(forward, pool, *needed, world, on_progress), {}
    for task in tasks:
        supports, queries = np.split(drawn[task], [task.shot], axis=-1)
        logits = _in_parts(vectors.logits, supports, queries)
        accuracies = accuracy_by_episode(logits)
        if none:
            inside, outside = (
                _in_parts(vectors.scores, supports, each).amax(-1) > none.threshold
                for each in (queries, outsiders[task])
            )
            is_right = logits.argmax(-1) == torch.arange(task.way)[:, None]
            found, refused = (is_right & inside).float().mean((1, 2)), (~outside).float().mean(1)
            accuracies = found.lerp(refused, none.rate)
        outcomes[task] = Outcome(queries, logits, accuracies)
    return outcomes, vectors.shortened


def interval_of(values: Tensor) -> float:
    """Half the width of the 95% interval of their mean."""
    if len(values) < 2:
        return 0.0
    error = values.double().std().item() / math.sqrt(len(values))
    return round(float(stdtrit(len(values) - 1, 0.975)) * error, 5)


def _in_parts(
    compare: Callable[[np.ndarray, np.ndarray], Tensor], supports: np.ndarray, queries: np.ndarray
) -> Tensor:
    size = max(1, _ROWS_AT_ONCE // (supports[0].size + queries[0].size))
    parts = [slice(start, start + size) for start in range(0, len(supports), size)]
    return torch.cat([compare(supports[part], queries[part]) for part in parts]).cpu()
