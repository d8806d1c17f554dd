"""Scores for a text model's probabilities."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kshot.data_pipeline.labels import targets_of
from kshot.data_pipeline.records import Text
from kshot.trainer.cards import ProbeCard, PromptCard
from kshot.trainer.diagnosis import Evaluation, diagnose_classes, diagnose_scores

_DIGITS = 5


class Predictions(NamedTuple):
    probabilities: np.ndarray
    """[texts, labels]. In regression, those of the scale's two ends."""
    shortened: int = 0


def on_scale(shares: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
    return np.asarray(bounds[0] + (bounds[1] - bounds[0]) * shares)


def evaluate_texts(
    card: PromptCard | ProbeCard, texts: Sequence[Text], predictions: Predictions
) -> Evaluation:
    from sklearn import metrics

    truth, probabilities = targets_of(texts, card.labels, card.bounds), predictions.probabilities
    quoted = [" | ".join(text.parts) for text in texts]
    if card.bounds:
        truth, values = on_scale(truth, card.bounds), on_scale(probabilities[:, 1], card.bounds)
        varies = truth.std() > 0 and values.std() > 0
        scores = {
            "pearson": np.corrcoef(truth, values)[0, 1] if varies else 0.0,
            "mean_absolute_error": np.abs(truth - values).mean(),
        }
        diagnosis = diagnose_scores(quoted, truth, values)
    else:
        predicted, rows = probabilities.argmax(1), np.arange(len(texts))
        scores = {
            "accuracy": np.mean(predicted == truth),
            "macro_f1": metrics.f1_score(truth, predicted, average="macro", zero_division=0),
            "log_loss": -np.log(probabilities[rows, truth].clip(min=1e-15)).mean(),
        }
        if card.metric == "f1":
            scores["f1"] = metrics.f1_score(truth, predicted, zero_division=0)
        if card.metric == "matthews":
            scores["matthews"] = metrics.matthews_corrcoef(truth, predicted)
        diagnosis = diagnose_classes(
            card.labels,
            texts=quoted,
            rows=rows,
            truth=truth,
            predicted=predicted,
            confidence=probabilities.max(1),
        )
    rounded = {name: round(float(scores[name]), _DIGITS) for name in (card.metric, *scores)}
    counts = {"examples": len(texts), "shortened": predictions.shortened}
    return Evaluation({"metric": card.metric} | rounded | counts, diagnosis)
