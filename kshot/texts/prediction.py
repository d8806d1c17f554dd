"""Using a saved text model on a file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from kshot.configs.errors import InputError, first_problem
from kshot.configs.schema import Precision
from kshot.configs.texts import Columns
from kshot.console import note, showing_progress
from kshot.data_pipeline.labels import check_parts, targets_of
from kshot.data_pipeline.readers.texts import read_texts
from kshot.data_pipeline.records import Text
from kshot.data_pipeline.storage import Location
from kshot.trainer.cards import ProbeCard, PromptCard, not_a_model, read_card
from kshot.trainer.metrics import Predictions, evaluate_texts, on_scale

if TYPE_CHECKING:
    from kshot.trainer.probes.model import ProbeModel
    from kshot.trainer.prompts.model import PromptModel


def text_card(folder: Location) -> PromptCard | ProbeCard:
    card = read_card(folder)
    if not isinstance(card, PromptCard | ProbeCard):
        raise not_a_model(folder, "text classifier")
    return card


def load_text_model(folder: Location, precision: Precision) -> PromptModel | ProbeModel:
    from kshot.trainer.probes.model import ProbeModel
    from kshot.trainer.prompts.model import PromptModel

    card = text_card(folder)
    if isinstance(card, PromptCard):
        return PromptModel.load(folder, card, precision)
    return ProbeModel.load(folder, card, precision)


def texts_for(
    card: PromptCard | ProbeCard, file: str | Path, columns: Mapping[str, Any], *, labelled: bool
) -> list[Text]:
    """With no `columns`, those of the training file are tried first."""
    try:
        chosen = Columns.model_validate(columns) if columns else card.columns
    except ValidationError as error:
        raise InputError(f"columns.{first_problem(error)}") from None
    found = read_texts(Location.of(file), chosen, labelled=labelled, required=bool(columns))
    note(f"{Location.of(file)}: {found.summary}")
    check_parts(found.texts, card.parts)
    if labelled:
        targets_of(found.texts, card.labels, card.bounds)
    return found.texts


def evaluate_file(
    model: str | Path, file: str | Path, columns: Mapping[str, Any], precision: Precision
) -> dict[str, Any]:
    folder = Location.of(model)
    card = text_card(folder)
    texts = texts_for(card, file, columns, labelled=True)
    return evaluate_texts(card, texts, _predict(folder, texts, precision)).scores


def predict_file(
    model: str, file: str, columns: Mapping[str, Any], precision: Precision
) -> Iterator[dict[str, Any]]:
    folder = Location.of(model)
    card = text_card(folder)
    texts = texts_for(card, file, columns, labelled=False)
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
