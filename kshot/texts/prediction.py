"""Using a saved text model on a file."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kshot.configs.errors import InputError
from kshot.configs.schema import Precision
from kshot.configs.texts import Columns
from kshot.console import note, showing_progress
from kshot.data_pipeline.labels import check_parts, targets_of
from kshot.data_pipeline.readers.texts import read_texts
from kshot.data_pipeline.records import Text
from kshot.data_pipeline.storage import Location
from kshot.trainer.cards import ProbeCard, PromptCard, read_card
from kshot.trainer.metrics import Predictions, evaluate_texts, on_scale

if TYPE_CHECKING:
    from kshot.trainer.probes.model import ProbeModel
    from kshot.trainer.prompts.model import PromptModel


def text_card(folder: Location) -> PromptCard | ProbeCard:
    card = read_card(folder)
    if not isinstance(card, PromptCard | ProbeCard):
        inside = f"; try {folder / 'model'}" if (folder / "model").exists() else ""
        raise InputError(f"{folder} is not the folder of a text classifier{inside}")
    return card


def load_text_model(folder: Location, precision: Precision) -> PromptModel | ProbeModel:
    from kshot.trainer.probes.model import ProbeModel
    from kshot.trainer.prompts.model import PromptModel

    card = text_card(folder)
    if isinstance(card, PromptCard):
        return PromptModel.load(folder, card, precision)
    return ProbeModel.load(folder, card, precision)


def texts_for(
    card: PromptCard | ProbeCard,
    file: str | Path,
    *,
    labelled: bool,
    columns: Columns | None = None,
) -> list[Text]:
    """Read by the training file's columns where the file has them."""
    found = read_texts(
        Location.of(file), columns or card.columns, labelled=labelled, required=bool(columns)
    )
    check_parts(found.texts, card.parts)
    if labelled:
        targets_of(found.texts, card.labels, card.bounds)
    return found.texts


def evaluate_file(model: str | Path, file: str | Path, precision: Precision) -> dict[str, Any]:
    folder = Location.of(model)
    card = text_card(folder)
    texts = texts_for(card, file, labelled=True)
    return evaluate_texts(card, texts, _predict(folder, texts, precision)).scores


def predict_file(
    model: str, file: str, columns: list[str], precision: Precision
) -> Iterator[dict[str, Any]]:
    folder = Location.of(model)
    card = text_card(folder)
    texts = texts_for(
        card, file, labelled=False, columns=Columns(text=columns[:2]) if columns else None
    )
    if not texts:
        return
    probabilities, shortened = _predict(folder, texts, precision)
    if shortened:
        note(f"{shortened:,} texts lost their ends to the length limit")
    for text, row in zip(texts, probabilities, strict=True):
        record: dict[str, Any] = dict(zip(("text", "text2"), text.parts, strict=False))
        if card.bounds:
            yield record | {"value": round(float(on_scale(row[1], card.bounds)), 6)}
        else:
            scores = dict(zip(card.labels, row.round(6).tolist(), strict=True))
            yield record | {"label": card.labels[row.argmax()], "scores": scores}


def _predict(folder: Location, texts: list[Text], precision: Precision) -> Predictions:
    with showing_progress() as show:
        return load_text_model(folder, precision).predict(texts, show)
