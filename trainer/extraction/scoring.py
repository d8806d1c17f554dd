"""Precision, recall and F1 over all relations at once, on pairs of which most are unrelated."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kshot.data_pipeline.randomness import seeded
from kshot.data_pipeline.records import Example
from kshot.trainer.extraction.decision import decide
from kshot.trainer.objective import Forward
from kshot.trainer.progress import OnProgress
from kshot.trainer.relations.model import RelationModel
from kshot.trainer.relations.scoring import interval_of
from kshot.trainer.relations.vectors import Vectors, similarity
from kshot.trainer.world import World

_THRESHOLDS_TRIED = 60


class AllRelations:
    """Every pair is scored in every draw, and never by a support from its own document."""

    def __init__(
        self,
        model: RelationModel,
        records: Sequence[Sequence[Example]],
        shot: int,
        draws: int,
        seed: int,
    ) -> None:
        examples = [example for record in records for example in record]
        self._card, self._shot, self._pool = model.card, shot, model.pool(examples)
        self._documents = _document_numbers(records)
        self.relations = sorted({example.relation for example in examples if example.relation})

        keys = [(d, *e[:3]) for d, e in zip(self._documents.tolist(), examples, strict=True)]
        first: dict[tuple[Any, ...], int] = {}
        for index, key in enumerate(keys):
            first.setdefault(key, index)
        rows = {key: row for row, key in enumerate(first)}
        self._pairs = np.array(list(first.values()))
        self._reverse = torch.tensor(
            [rows.get((d, x, t, h), r) for (d, x, h, t), r in rows.items()]
        )
        self._truth = torch.zeros(len(rows), len(self.relations), dtype=torch.bool)
        members: dict[int, list[int]] = defaultdict(list)
        columns = {relation: column for column, relation in enumerate(self.relations)}
        for index, (key, example) in enumerate(zip(keys, examples, strict=True)):
            if example.relation:
                self._truth[rows[key], columns[example.relation]] = True
                members[columns[example.relation]].append(index)
        self._supports = [
            [
                self._draw(seeded(seed, "supports", draw, c).permutation(members[c]))
                for c in columns.values()
            ]
            for draw in range(draws)
        ]

    def encode(self, forward: Forward, on_progress: OnProgress) -> Vectors:
        needed = [rows for draw in self._supports for each in draw for rows in each.values()]
        supports = np.unique(np.concatenate(needed))
        return Vectors(forward, self._pool, supports, self._pairs, World(), on_progress)

    def similarities(
        self, vectors: Vectors, compare: Callable[[Tensor, Tensor], Tensor] = similarity
    ) -> list[Tensor]:
        """For each draw, [pairs, relations]."""
        queries, documents = vectors.queries(self._pairs).cpu(), self._documents[self._pairs]
        labels = [np.array(self._pool.relations.index(relation)) for relation in self.relations]
        draws = []
        for supports in self._supports:
            prototypes = [
                {document: vectors.prototypes(rows, label).cpu() for document, rows in each.items()}
                for each, label in zip(supports, labels, strict=True)
            ]
            scores = compare(queries, torch.stack([each.pop(None) for each in prototypes]))
            for column, each in enumerate(prototypes):
                for document, prototype in each.items():
                    own = np.flatnonzero(documents == document)
                    scores[own, column] = compare(queries[own], prototype[None])[:, 0]
            draws.append(scores)
        return draws

    def summary(self, draws: Sequence[Tensor], threshold: float) -> dict[str, Any]:
        counts = self._counts(draws, threshold)
        trained = {*self._card.pretrained_on, *self._card.finetuned_on}
        is_seen = np.array([relation in trained for relation in self.relations])
        best = self.best_threshold(draws)
        best_f1 = _figures(self._counts(draws, best))["f1"]
        return _figures(counts) | {
            "threshold": threshold,
            "shot": self._shot,
            "draws": len(draws),
            "pairs": len(self._pairs),
            "related": int(self._truth.any(1).sum()),
            "seen": _figures(counts[..., is_seen]) | {"relations": int(is_seen.sum())},
            "unseen": _figures(counts[..., ~is_seen]) | {"relations": int((~is_seen).sum())},
            "best_on_this_data": {"f1": best_f1, "threshold": round(best, 4)},
            "relations": {r: _figures(counts[..., [c]]) for c, r in enumerate(self.relations)},
        }

    def best_threshold(self, draws: Sequence[Tensor]) -> float:
        shares = np.linspace(0, 1, _THRESHOLDS_TRIED, endpoint=False)
        tried: list[float] = np.quantile(draws[0].amax(1).numpy(), shares).tolist()
        return max(tried, key=lambda threshold: _figures(self._counts(draws, threshold))["f1"])

    def _draw(self, shuffled: np.ndarray) -> dict[int | None, np.ndarray]:
        """The supports, under None; and for each document that gave one, those that it gets."""
        documents = self._documents[shuffled]
        own = {d: shuffled[documents != d][: self._shot] for d in documents[: self._shot].tolist()}
        return {None: shuffled[: self._shot]} | own

    def _counts(self, draws: Sequence[Tensor], threshold: float) -> np.ndarray:
        """[draws, 3, relations]: the facts that are found and true, found, and true."""
        found = (decide(scores, self._reverse, threshold) for scores in draws)
        return np.array(
            [[m.sum(0).numpy() for m in (f & self._truth, f, self._truth)] for f in found]
        )


def _document_numbers(records: Sequence[Sequence[Example]]) -> np.ndarray:
    """Records that begin with the same sentence are one document."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(r[0].text, len(numbers)) for r in records for _ in r])


def _figures(counts: np.ndarray) -> dict[str, Any]:
    """Micro-averaged over the relations, and then the mean of the draws."""
    hits, found, true = counts.sum(-1).T
    f1 = 2 * hits / (found + true).clip(min=1)
    means = {"precision": hits / found.clip(min=1), "recall": hits / true.clip(min=1), "f1": f1}
    rounded = {name: round(float(values.mean()), 5) for name, values in means.items()}
    return rounded | {"interval": interval_of(torch.from_numpy(f1)), "count": int(true[0])}
