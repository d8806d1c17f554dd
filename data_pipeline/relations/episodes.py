"""N-way K-shot episodes over labelled examples, for fine-tuning and for scoring."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from kshot.configs.relations import Evaluate, Finetune
from kshot.data_pipeline.batches import Batch, Encoded, Packed, share
from kshot.data_pipeline.randomness import distinct_indices, seeded
from kshot.data_pipeline.records import Example
from kshot.data_pipeline.relations.encoding import RelationEncoding


class Task(NamedTuple):
    way: int
    shot: int
    queries: int

    @classmethod
    def all_of(cls, settings: Evaluate) -> list[Self]:
        return [cls(way, shot, settings.queries) for way in settings.way for shot in settings.shot]

    def __str__(self) -> str:
        return f"{self.way}-way {self.shot}-shot"

    def too_small(self, examples: Sequence[Example]) -> list[str]:
        """The relations that no episode can take."""
        counts = Counter(str(example.relation) for example in examples)
        return [relation for relation, size in counts.items() if size < self.shot + self.queries]

    def shortfall(self, examples: Sequence[Example]) -> str | None:
        """Why these examples cannot fill an episode, if they cannot."""
        usable = len({example.relation for example in examples}) - len(self.too_small(examples))
        needed = f"{self.way} relations with {self.shot + self.queries} examples each"
        return f"{self} needs {needed}, and there are {usable}" if usable < self.way else None


class ExamplePool:
    """Examples tokenized once, to be drawn and encoded any number of times."""

    def __init__(
        self,
        examples: Sequence[Example],
        encoding: RelationEncoding,
        descriptions: Mapping[str, str],
    ) -> None:
        self.relations = relations = list(dict.fromkeys(example.relation for example in examples))
        numbers = {relation: number for number, relation in enumerate(relations)}
        self.labels = np.array([numbers[example.relation] for example in examples], np.int64)
        self._encoding = encoding
        self._sentences = encoding.tokenize(examples)
        self._prompts = [encoding.prompt(name, descriptions) if name else [] for name in relations]
        self._sizes = np.bincount(self.labels)
        self._by_relation = np.argsort(self.labels, kind="stable")

    def encode(self, index: int, prompted: bool) -> Encoded:
        prompt = self._prompts[self.labels[index]] if prompted else []
        return self._encoding.encode(self._sentences[index], prompt)

    def draw(self, rng: np.random.Generator, task: Task, episodes: int) -> np.ndarray:
        """Example indices as [episodes, way, shot + queries], none twice in an episode."""
        usable = np.flatnonzero(self._sizes >= task.shot + task.queries)
        relations = usable[distinct_indices(rng, np.full(episodes, len(usable)), task.way)]
        picks = distinct_indices(rng, self._sizes[relations], task.shot + task.queries)
        starts = np.cumsum(self._sizes) - self._sizes
        return np.asarray(self._by_relation[starts[relations][..., None] + picks])


class EpisodeBatches:
    """Each step's episodes. Workers divide them by sentence, so one episode can span several."""

    def __init__(self, pool: ExamplePool, settings: Finetune, seed: int) -> None:
        self._pool = pool
        self._settings = settings
        self._seed = seed

    def __call__(self, step: int, rank: int, workers: int) -> Batch:
        settings = self._settings
        rng = seeded(self._seed, "episodes", step)
        task = Task(settings.way, settings.shot, settings.queries)
        drawn = self._pool.draw(rng, task, settings.episodes)
        prompted = rng.random(drawn.shape) >= settings.prompt_dropout
        prompted[..., settings.shot :] = False  # a query's prompt would give its answer away
        rows = share(drawn.size, rank, workers)
        indices = drawn.ravel()[rows]
        sequences = list(map(self._pool.encode, indices, prompted.ravel()[rows]))
        labels = self._pool.labels[indices]
        return Batch(Packed.of(sequences), labels, rows=rows, global_size=drawn.size)
