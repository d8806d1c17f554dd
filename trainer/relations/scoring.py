"""N-way K-shot accuracy. A sentence is encoded at most once bare and once with its prompt."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from kshot.data_pipeline.randomness import seeded
from kshot.data_pipeline.records import Example
from kshot.data_pipeline.relations.episodes import ExamplePool, Task
from kshot.trainer.diagnosis import diagnose_classes
from kshot.trainer.inference import embed
from kshot.trainer.objective import Forward
from kshot.trainer.progress import OnProgress, ignore_progress
from kshot.trainer.relations.losses import accuracy_by_episode, prototype_logits
from kshot.trainer.world import World

_Z_95 = 1.96
_ROWS_AT_ONCE = 2048


class Score(NamedTuple):
    accuracy: float
    interval: float
    """Half the width of the 95% interval over draws of episodes."""


class Outcome(NamedTuple):
    queries: np.ndarray
    """Example indices, [episodes, way, queries]."""
    logits: Tensor
    """[episodes, way, queries, way]"""

    def score(self) -> Score:
        spread, mean = map(float, torch.std_mean(accuracy_by_episode(self.logits).double()))
        return Score(round(mean, 5), round(_Z_95 * spread / len(self.queries) ** 0.5, 5))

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


class Vectors:
    """The vectors of the given supports, with their prompts, and of the queries, without."""

    def __init__(
        self,
        forward: Forward,
        pool: ExamplePool,
        supports: np.ndarray,
        queries: np.ndarray,
        world: World,
        on_progress: OnProgress,
    ) -> None:
        sequences = [pool.encode(index, prompted=True) for index in supports]
        sequences += [pool.encode(index, prompted=False) for index in queries]
        self.shortened = sum(sequence.shortened for sequence in sequences)
        self._vectors = embed(forward, sequences, world, on_progress)
        self._support_row, self._query_row = np.zeros((2, len(pool.labels)), np.int64)
        self._support_row[supports] = np.arange(len(supports))
        self._query_row[queries] = np.arange(len(queries)) + len(supports)

    def supports(self, examples: np.ndarray) -> Tensor:
        return self._vectors[torch.from_numpy(self._support_row[examples])]

    def queries(self, examples: np.ndarray) -> Tensor:
        return self._vectors[torch.from_numpy(self._query_row[examples])]


def play_episodes(
    forward: Forward,
    pool: ExamplePool,
    tasks: Sequence[Task],
    episodes: int,
    seed: int,
    world: World,
    on_progress: OnProgress = ignore_progress,
) -> tuple[dict[Task, Outcome], int]:
    """Each task's outcome, and how many sequences lost context to the length limit."""
    drawn = {task: pool.draw(seeded(seed, "scoring", *task), task, episodes) for task in tasks}
    is_support, is_query = np.zeros((2, len(pool.labels)), bool)
    for task, examples in drawn.items():
        is_support[examples[..., : task.shot]] = True
        is_query[examples[..., task.shot :]] = True
    needed = np.flatnonzero(is_support), np.flatnonzero(is_query)
    vectors = Vectors(forward, pool, *needed, world, on_progress)
    return {task: _play(vectors, task, drawn[task]) for task in tasks}, vectors.shortened


def _play(vectors: Vectors, task: Task, drawn: np.ndarray) -> Outcome:
    supports, queries = np.split(drawn, [task.shot], axis=-1)
    at_once = max(1, _ROWS_AT_ONCE // drawn[0].size)
    parts = [slice(start, start + at_once) for start in range(0, len(drawn), at_once)]
    logits = [
        prototype_logits(vectors.supports(supports[part]), vectors.queries(queries[part]))
        for part in parts
    ]
    return Outcome(queries, torch.cat(logits).cpu())
