"""N-way K-shot episodes over labelled examples, for fine-tuning and for scoring."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from kshot.configs.relations import Episodes, Evaluate, Method, WideEpisodes
from kshot.data_pipeline.batches import Batch, Encoded, Packed, share
from kshot.data_pipeline.randomness import distinct_indices, seeded
from kshot.data_pipeline.records import Example, Wording
from kshot.data_pipeline.relations.encoding import RelationEncoding, wording_of


class Task(NamedTuple):
    way: int
    shot: int
    queries: int

    @classmethod
    def all_of(cls, settings: Evaluate) -> list[Self]:
        return [cls(way, shot, settings.queries) for way in settings.way for shot in settings.shot]

    @classmethod
    def of_training(cls, settings: Episodes | WideEpisodes) -> Self:
        """The least that its examples must be able to fill."""
        if isinstance(settings, WideEpisodes):
            return cls(2, 1, 1)
        return cls(settings.way, settings.shot, settings.queries)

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
        descriptions: Mapping[str, Wording],
        method: Method = "lpd",
        also: Sequence[str] = (),
    ) -> None:
        """`also` are relations that may have no example."""
        self.relations = list(dict.fromkeys([*also, *(example.relation for example in examples)]))
        numbers = {relation: number for number, relation in enumerate(self.relations)}
        self.labels = np.array([numbers[example.relation] for example in examples], np.int64)
        self.examples, self.encoding, self.method = examples, encoding, method
        self.sentences = encoding.tokenize(examples)
        wordings = [wording_of(r, descriptions) if r else Wording() for r in self.relations]
        self._prompts = [
            [encoding.prompt(words) if words else [] for words in (self._words(each), each.name)]
            for each in wordings
        ]
        self._sizes = np.bincount(self.labels, minlength=len(self.relations))
        self._by_relation = np.argsort(self.labels, kind="stable")

    def encode(self, index: int, prompted: bool, brief: bool = False) -> Encoded:
        """A brief prompt is the relation's name alone."""
        prompt = self._prompts[self.labels[index]][int(brief)] if prompted else []
        return self.encoding.encode(self.sentences[index], prompt)

    def describe(self, label: int, brief: bool = False) -> Encoded:
        return self.encoding.alone(self._prompts[label][int(brief)])

    def usable(self, examples: int) -> np.ndarray:
        """The labels that have so many."""
        return np.flatnonzero(self._sizes >= examples)

    def outsiders(self, rng: np.random.Generator, drawn: np.ndarray) -> np.ndarray:
        """For each drawn episode, `way` examples of relations that are not in it."""
        inside = np.sort(self.labels[drawn[..., 0]])
        labels = rng.integers(len(self.relations) - inside.shape[1], size=inside.shape)
        for taken in inside.T:
            labels += labels >= taken[:, None]
        return self._examples_at(labels, rng.integers(self._sizes[labels])[..., None])[..., 0]

    def draw(self, rng: np.random.Generator, task: Task, episodes: int) -> np.ndarray:
        """Example indices as [episodes, way, shot + queries], none twice in an episode."""
        usable = self.usable(task.shot + task.queries)
        relations = usable[distinct_indices(rng, np.full(episodes, len(usable)), task.way)]
        picks = distinct_indices(rng, self._sizes[relations], task.shot + task.queries)
        return self._examples_at(relations, picks)

    def _examples_at(self, labels: np.ndarray, picks: np.ndarray) -> np.ndarray:
        starts = np.cumsum(self._sizes) - self._sizes
        return np.asarray(self._by_relation[starts[labels][..., None] + picks])

    def _words(self, wording: Wording) -> str:
        if self.method == "lpd":
            return wording.description or wording.name
        return ", ".join(filter(None, wording))


class EpisodeBatches:
    """Each step's episodes. Workers divide them by sentence, so one episode can span several."""

    def __init__(self, pool: ExamplePool, settings: Episodes, seed: int) -> None:
        self._pool = pool
        self._settings = settings
        self._seed = seed

    def __call__(self, step: int, rank: int, workers: int) -> Batch:
        settings = self._settings
        rng = seeded(self._seed, "episodes", step)
        drawn = self._pool.draw(rng, Task.of_training(settings), settings.episodes)
        prompted = rng.random(drawn.shape) >= settings.prompt_dropout
        prompted[..., settings.shot :] = False  # a query's prompt would give its answer away
        rows = share(drawn.size, rank, workers)
        indices = drawn.ravel()[rows]
        sequences = list(map(self._pool.encode, indices, prompted.ravel()[rows]))
        labels = self._pool.labels[indices]
        return Batch(Packed.of(sequences), labels, rows=rows, global_size=drawn.size)
