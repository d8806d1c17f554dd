"""Scoring a saved model, with no Ray."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kshot.configs.errors import InputError
from kshot.configs.relations import Evaluate
from kshot.configs.schema import Precision
from kshot.console import note, showing_progress
from kshot.data_pipeline.readers.files import files_at
from kshot.data_pipeline.readers.relations import read_descriptions, read_questions, read_records
from kshot.data_pipeline.records import Example, Wording
from kshot.data_pipeline.relations.episodes import Task
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import Source, resolve_model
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
    described = descriptions_in(descriptions)
    if not 0 <= none_rate <= 1:
        raise InputError("the none rate is a share, from 0 to 1")
    if none_rate and len({example.relation for example in examples}) <= tasks[0].way:
        raise InputError(f"{Location.of(data)}: a none rate needs more relations than the way")

    from kshot.trainer.relations.model import RelationModel
    from kshot.trainer.relations.scoring import NoneOfTheAbove

    none = None
    if none_rate:
        none = NoneOfTheAbove(none_rate, _required(threshold, relation_card(source).threshold))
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
    records, described = all_records(data), descriptions_in(descriptions)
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


def all_records(path: str | Path) -> list[list[Example]]:
    records = [record for file in files_at(Location.of(path)) for record in read_records(file)]
    if not any(example.relation for record in records for example in record):
        raise InputError(f"{Location.of(path)} holds no examples of a relation")
    return records


def all_examples(path: str | Path) -> list[Example]:
    return [example for record in all_records(path) for example in record]


def related_examples(path: str | Path) -> list[Example]:
    """Episodes choose among relations, so pairs that have none are left out."""
    everything = all_examples(path)
    examples = [example for example in everything if example.relation]
    if unrelated := len(everything) - len(examples):
        note(f"{Location.of(path)}: left out {unrelated:,} pairs that have no relation")
    return examples


def descriptions_in(file: str | Path | None) -> dict[str, Wording]:
    return read_descriptions(Location.of(file)) if file else {}


def possible_tasks(tasks: list[Task], examples: Sequence[Example], file: str | Path) -> list[Task]:
    """The first task must be possible. Larger ones that the data cannot fill are left out."""
    shortfalls = {task: task.shortfall(examples) for task in tasks}
    first, *others = shortfalls.values()
    if first:
        raise InputError(f"{Location.of(file)}: {first}; lower the way or the shot to evaluate")
    for shortfall in filter(None, others):
        note(f"{Location.of(file)}: not scored: {shortfall}")
    possible = [task for task, shortfall in shortfalls.items() if not shortfall]
    note_too_small(max(possible, key=lambda task: task.shot), examples, file)
    return possible


def note_too_small(task: Task, examples: Sequence[Example], file: str | Path) -> None:
    if small := task.too_small(examples):
        note(f"{Location.of(file)}: too few examples for {task}, and left out: {', '.join(small)}")


def note_undescribed(
    examples: Sequence[Example], descriptions: Mapping[str, Wording], file: str | Path
) -> None:
    relations = {example.relation for example in examples if example.relation}
    if missing := sorted(relations - descriptions.keys()):
        note(
            f"{Location.of(file)}: {len(missing)} relations have no description, "
            f"so their labels are their prompts (such as '{missing[0]}')"
        )
