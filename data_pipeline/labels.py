"""From labels as people write them to class numbers and scores."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from kshot.configs.errors import InputError
from kshot.data_pipeline.records import Text


def labels_in(texts: Sequence[Text]) -> list[str]:
    """Sorted. Labels that differ only in case or spacing are one, in its commonest spelling."""
    spellings: dict[str, str] = {}
    for label, _ in Counter(str(text.label) for text in texts).most_common():
        spellings.setdefault(_folded(label), label)
    return [spellings[folded] for folded in sorted(spellings)]


def class_numbers(texts: Sequence[Text], labels: Sequence[str]) -> np.ndarray:
    numbers = {_folded(label): number for number, label in enumerate(labels)}
    for text in texts:
        if _folded(str(text.label)) not in numbers:
            raise InputError(
                f"{text.origin}: '{text.label}' is not among the labels {list(labels)}"
            )
    return np.array([numbers[_folded(str(text.label))] for text in texts], np.int64)


def shares(texts: Sequence[Text], bounds: tuple[float, float]) -> np.ndarray:
    """Each score's place between the bounds, from 0 to 1."""
    low, high = bounds
    scores = [_number(str(text.label)) for text in texts]
    for text, score in zip(texts, scores, strict=True):
        if not low <= score <= high:
            raise InputError(
                f"{text.origin}: '{text.label}' is not a number from {low:g} to {high:g}"
            )
    return np.array([(score - low) / (high - low) for score in scores])


def targets_of(
    texts: Sequence[Text], labels: Sequence[str], bounds: tuple[float, float] | None
) -> np.ndarray:
    return shares(texts, bounds) if bounds else class_numbers(texts, labels)


def check_parts(texts: Sequence[Text], expected: int) -> None:
    kinds = {1: "one text", 2: "a pair of texts"}
    for text in texts:
        if len(text.parts) != expected:
            found = kinds.get(len(text.parts), f"{len(text.parts)} texts")
            raise InputError(f"{text.origin}: {found}, where {kinds[expected]} is expected")


def _folded(label: str) -> str:
    return " ".join(label.casefold().split())


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
