"""Scoring a saved model, with no Ray."""

from pathlib import Path
from typing import Any

from kshot.configs.errors import InputError
from kshot.configs.relations import Evaluate
from kshot.configs.schema import Precision
from kshot.console import showing_progress
from kshot.data_pipeline.readers.relations import read_questions
from kshot.data_pipeline.relations.episodes import Task
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import Source, resolve_model
from kshot.relations.labelled import (
    all_records,
    descriptions_in,
    note_undescribed,
    possible_tasks,
    related_examples,
)
from kshot.trainer.cards import relation_card


def evaluate_episodes(
    source: Source,
    data: str | Path,
    settings: Evaluate,
    descriptions: str | Path | None,
    seed: int,
    precision: Precision,
    none_rate: float,
    threshold: float | None,
) -> dict[str, Any]:
    examples = related_examples(data)
    tasks = possible_tasks(Task.all_of(settings), examples, data)
    described = descriptions_in(descriptions, data)
    if not 0 <= none_rate <= 1:
        raise InputError("the none rate is a share, from 0 to 1")
    if none_rate and len({example.relation for example in examples}) <= tasks[0].way:
        raise InputError(f"{Location.of(data)}: a none rate needs more relations than the way")

    from kshot.trainer.relations.model import RelationModel
    from kshot.trainer.relations.scoring import NoneOfTheAbove

    none = None
    if none_rate:
        none = NoneOfTheAbove(
            none_rate, _required(threshold, relation_card(source).episode_threshold)
        )
    loaded = RelationModel.load(source, described)
    note_undescribed(examples, loaded.card.descriptions, data)
    with showing_progress() as show:
        return loaded.evaluate(
            examples,
            tasks,
            episodes=settings.episodes,
            seed=seed,
            precision=precision,
            on_progress=show,
            none=none,
        ).scores


def evaluate_all_relations(
    source: Source,
    data: str | Path,
    shot: int,
    draws: int,
    descriptions: str | Path | None,
    seed: int,
    precision: Precision,
    threshold: float | None,
) -> dict[str, Any]:
    if shot < 0 or draws < 1:
        raise InputError("the shot must be 0 or more, and the draws 1 or more")
    records, described = all_records(data), descriptions_in(descriptions, data)
    threshold = _required(threshold, relation_card(source).extraction_threshold)

    from kshot.trainer.encoder import Encoder
    from kshot.trainer.extraction.scoring import AllRelations
    from kshot.trainer.relations.model import RelationModel

    loaded = RelationModel.load(source, described)
    note_undescribed([e for record in records for e in record], loaded.card.descriptions, data)
    task = AllRelations(loaded, records, shot, draws, seed)
    with showing_progress() as show:
        vectors = task.encode(Encoder.on_device(loaded.network, precision), show)
    return task.summary(task.similarities(vectors), threshold) | {"shortened": vectors.shortened}


def _required(given: float | None, learned: float | None) -> float:
    threshold = learned if given is None else given
    if threshold is None:
        raise InputError("only the `relations` recipe learns a threshold; give this model one")
    return threshold


def answer_leaderboard(
    model: str, episodes: str, descriptions: str | None, precision: Precision
) -> list[int]:
    questions = read_questions(Location.of(episodes))
    source, described = resolve_model(model), descriptions_in(descriptions)

    from kshot.trainer.relations.model import RelationModel

    loaded = RelationModel.load(source, described)
    supports = [shots[0] for question in questions for shots in question.supports]
    note_undescribed(supports, loaded.card.descriptions, episodes)
    with showing_progress() as show:
        return loaded.answer(questions, precision, show)
