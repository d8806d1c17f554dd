"""Where a model goes wrong, as plain data for the report."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

_MISTAKES = 20
_POINTS = 1000
_CHARACTERS_QUOTED = 600


class Evaluation(NamedTuple):
    scores: dict[str, Any]
    diagnosis: dict[str, Any]

    def with_overlap(
        self, scored: Sequence[Hashable], others: Mapping[str, Sequence[Hashable]]
    ) -> Self:
        """Adds how many of the scored examples stand in each of the other files too."""
        overlap = {
            name: sum(map(set(examples).__contains__, scored)) for name, examples in others.items()
        }
        return self._replace(scores=self.scores | {"also_in": overlap})


def diagnose_classes(
    labels: list[str],
    *,
    texts: Sequence[str],
    rows: np.ndarray,
    truth: np.ndarray,
    predicted: np.ndarray,
    confidence: np.ndarray,
) -> dict[str, Any]:
    """Each answer was about `texts[rows[i]]`. The worst mistakes are the most confident ones."""
    confusion = np.zeros((len(labels), len(labels)), np.int64)
    np.add.at(confusion, (truth, predicted), 1)
    hits, actual, claimed = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    classes = [
        {
            "label": label,
            "precision": float(hits[index] / max(claimed[index], 1)),
            "recall": float(hits[index] / max(actual[index], 1)),
            "f1": float(2 * hits[index] / max(actual[index] + claimed[index], 1)),
            "count": int(actual[index]),
        }
        for index, label in enumerate(labels)
    ]
    wrong = np.flatnonzero(truth != predicted)
    wrong = wrong[np.argsort(-confidence[wrong], kind="stable")]
    worst = wrong[np.sort(np.unique(rows[wrong], return_index=True)[1])][:_MISTAKES]
    mistakes = [
        _mistake(texts[rows[i]], labels[truth[i]], labels[predicted[i]], float(confidence[i]))
        for i in worst
    ]
    return {"classes": classes, "confusion": confusion.tolist(), "mistakes": mistakes}


def diagnose_scores(
    texts: Sequence[str], truth: np.ndarray, predicted: np.ndarray
) -> dict[str, Any]:
    worst = np.argsort(-np.abs(truth - predicted), kind="stable")[:_MISTAKES]
    points = np.stack([truth, predicted], axis=1)[:: -(-len(truth) // _POINTS)]
    mistakes = [_mistake(texts[i], f"{truth[i]:g}", f"{predicted[i]:.2f}", None) for i in worst]
    return {"points": points.round(3).tolist(), "mistakes": mistakes}


def _mistake(text: str, label: str, predicted: str, confidence: float | None) -> dict[str, Any]:
    quoted = text if len(text) <= _CHARACTERS_QUOTED else f"{text[:_CHARACTERS_QUOTED]}…"
    return {"text": quoted, "label": label, "predicted": predicted, "confidence": confidence}
