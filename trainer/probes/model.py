"""The `classify` model and its folder: two frozen models, and a linear head over their views."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from kshot.configs.errors import InputError
from kshot.configs.schema import Precision
from kshot.data_pipeline.records import Text
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import Source
from kshot.trainer.cards import EMBEDDER, ProbeCard
from kshot.trainer.inference import in_portions
from kshot.trainer.metrics import Predictions
from kshot.trainer.pretrained import save_model
from kshot.trainer.probes.head import SENTENCE, LinearHead, Views, fit_head
from kshot.trainer.probes.views import TEMPLATES, Reader
from kshot.trainer.progress import OnProgress, ignore_progress

MAX_CLASSES, MAX_EXAMPLES = 1000, 50_000
_HEAD = "head.safetensors"
_NAME_TEMPERATURE = 0.05


@dataclass
class ProbeModel:
    reader: Reader
    head: LinearHead
    card: ProbeCard

    @classmethod
    def fit(
        cls,
        model: Source,
        embedder: Source,
        texts: Sequence[Text],
        labels: list[str],
        classes: np.ndarray,
        precision: Precision,
        on_progress: OnProgress,
    ) -> tuple[Self, Predictions]:
        """The model, and its predictions for the training examples when each is left out."""
        if not 2 <= len(labels) <= MAX_CLASSES or len(texts) > MAX_EXAMPLES:
            raise InputError(
                f"there are {len(texts):,} examples with {len(labels):,} different labels; "
                f"classify takes 2 to {MAX_CLASSES:,} labels and up to {MAX_EXAMPLES:,} examples"
            )
        reader = Reader.load(model, embedder, len(texts[0].parts), precision)
        are_words = all(any(map(str.isalpha, label)) for label in labels)
        label_vectors = _label_vectors(reader, labels) if are_words else None
        fitted = fit_head(
            reader.views(texts, on_progress), torch.from_numpy(classes), label_vectors
        )
        card = ProbeCard(parts=reader.parts, labels=labels, weights=fitted.shares)
        return cls(reader, fitted.head, card), Predictions(fitted.left_out.numpy())

    @classmethod
    def load(cls, folder: Location, card: ProbeCard, precision: Precision) -> Self:
        try:
            tensors = safetensors.torch.load((folder / _HEAD).read())
        except safetensors.SafetensorError as error:
            raise InputError(f"{folder / _HEAD} is damaged: {error}") from None
        reader = Reader.load(folder, folder / EMBEDDER, card.parts, precision)
        reader.words, bias = tensors.pop("words"), tensors.pop("bias")
        return cls(reader, LinearHead(dict(sorted(tensors.items())), bias), card)

    def save(self, folder: Location) -> None:
        save_model(folder, self.reader.network, self.reader.tokenizer)
        self.reader.embedder.save(folder / EMBEDDER)
        tensors = self.head.weights | {"words": self.reader.words, "bias": self.head.bias}
        (folder / _HEAD).write(
            safetensors.torch.save({k: v.contiguous() for k, v in tensors.items() if v is not None})
        )
        self.card.save(folder)

    def predict(
        self, texts: Sequence[Text], on_progress: OnProgress = ignore_progress
    ) -> Predictions:
        parts = map(self.head.probabilities, self._views(texts, on_progress))
        return Predictions(torch.cat(list(parts)).numpy())

    def predict_with_baseline(
        self, texts: Sequence[Text], on_progress: OnProgress
    ) -> tuple[Predictions, Predictions]:
        """The model's predictions, and those from the labels' names with no training."""
        names, trained, untrained = _label_vectors(self.reader, self.card.labels), [], []
        for views in self._views(texts, on_progress):
            trained.append(self.head.probabilities(views))
            untrained.append((views[SENTENCE] @ names.T / _NAME_TEMPERATURE).softmax(-1))
        return Predictions(torch.cat(trained).numpy()), Predictions(torch.cat(untrained).numpy())

    def tokens(self, text: Text) -> dict[str, list[str]]:
        reader, embedder = self.reader, self.reader.embedder
        inputs = {t: (reader.tokenizer, reader.windows([text], t)) for t in TEMPLATES[reader.parts]}
        inputs["embedder"] = embedder.tokenizer, embedder.windows([text])
        return {
            f"{name} (window {number})": list(tokenizer.convert_ids_to_tokens(window.ids))
            for name, (tokenizer, (windows,)) in inputs.items()
            for number, window in enumerate(windows, start=1)
        }

    def _views(self, texts: Sequence[Text], on_progress: OnProgress) -> Iterator[Views]:
        return starmap(self.reader.views, in_portions(texts, on_progress))


def _label_vectors(reader: Reader, labels: Sequence[str]) -> Tensor:
    return torch.from_numpy(reader.embedder([Text((label.replace("_", " "),)) for label in labels]))
