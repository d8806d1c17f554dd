"""`classify` as a scikit-learn estimator."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from kshot.configs.errors import InputError
from kshot.configs.loading import load_settings
from kshot.configs.schema import Precision
from kshot.configs.texts import ClassifySettings
from kshot.data_pipeline.outputs import Output
from kshot.data_pipeline.records import Text
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import resolve_model
from kshot.texts.prediction import load_text_model
from kshot.trainer.cards import CARD
from kshot.trainer.probes.model import ProbeModel
from kshot.trainer.progress import ignore_progress
from kshot.trainer.prompts.model import PromptModel

_CLASSES = "classes.json"


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A few-shot classifier of texts, or of pairs given as two columns.

    `model` is a masked language model and `embedder` a sentence encoder, each a hub name or a
    folder. Left as None, they are those of the `classify` recipe.
    """

    model_: ProbeModel | PromptModel
    classes_: np.ndarray

    def __init__(
        self,
        model: str | Path | None = None,
        embedder: str | Path | None = None,
        precision: Precision = "auto",
    ) -> None:
        self.model = model
        self.embedder = embedder
        self.precision = precision

    def fit(self, X: Any, y: Any) -> Self:
        texts, labels = _texts(X), np.asarray(y, dtype=object).ravel().tolist()
        if len(texts) != len(labels):
            raise InputError(f"there are {len(texts)} texts and {len(labels)} labels")
        for row, label in enumerate(labels):
            if not isinstance(label, str | int | float | np.generic) or label != label:  # NaN
                raise InputError(f"y[{row}]: expected a label, got {label!r}")
        given = {key: value for key, value in self.get_params().items() if value is not None}
        recipe = load_settings("classify", given | {"output": "-", "train": "-"})
        settings = ClassifySettings.model_validate(recipe)

        self.classes_, numbers = np.unique(np.asarray(y).ravel(), return_inverse=True)
        sources = resolve_model(settings.model), resolve_model(settings.embedder)
        names = list(map(str, self.classes_))
        self.model_, _ = ProbeModel.fit(
            *sources, texts, names, numbers, self.precision, ignore_progress
        )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """[texts, classes], in the order of `classes_`."""
        check_is_fitted(self, "model_")
        texts = _texts(X)
        return (
            self.model_.predict(texts).probabilities if texts else np.empty((0, len(self.classes_)))
        )

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[best])

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        check_is_fitted(self, "model_")
        target = Location.of(folder)
        if target.is_file() or (target.children() and not (overwrite and (target / CARD).exists())):
            raise InputError(
                f"{target} is not empty; overwrite=True replaces a model, and only that"
            )
        with Output(target, {"saved by": type(self).__name__}).writing() as draft:
            self.model_.save(draft)
            (draft / _CLASSES).write_json(self.classes_.tolist())  # numbers stay numbers

    @classmethod
    def load(cls, folder: str | Path, precision: Precision = "auto") -> Self:
        """Opens what `save` wrote, or the `model/` of a `classify` or `lmbff` run."""
        source, classifier = Location.of(folder), cls(precision=precision)
        classifier.model_ = model = load_text_model(source, precision)
        if model.card.bounds:
            raise InputError(f"{source} predicts scores, not classes; use `kshot predict`")
        saved = source / _CLASSES
        classifier.classes_ = np.array(saved.read_json() if saved.exists() else model.card.labels)
        return classifier

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        return tags


def _texts(X: Any) -> list[Text]:
    if isinstance(X, str):
        raise InputError("expected a list of texts, got one text; put it in a list")
    texts = []
    for number, row in enumerate(
        np.asarray(X, dtype=object).tolist() if hasattr(X, "shape") else X
    ):
        parts = tuple(row) if isinstance(row, list | tuple) else (row,)
        if not 0 < len(parts) < 3 or not all(isinstance(part, str) for part in parts):
            raise InputError(f"X[{number}]: expected a text or a pair of texts, got {row!r:.80}")
        texts.append(Text(tuple(part.strip() for part in parts), None, f"X[{number}]"))
    return texts
