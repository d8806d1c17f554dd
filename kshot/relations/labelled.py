"""The labelled pairs and descriptions behind a user's paths, and what the user should know."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from kshot.configs.errors import InputError
from kshot.console import note
from kshot.data_pipeline.readers.files import files_at
from kshot.data_pipeline.readers.lines import first_text
from kshot.data_pipeline.readers.relation_file import is_relation_file, read_relation_file
from kshot.data_pipeline.readers.relations import read_descriptions, read_records
from kshot.data_pipeline.records import Example, Relation, Wording
from kshot.data_pipeline.relations.episodes import Task
from kshot.data_pipeline.storage import Location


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


def in_all_directions(path: str | Path) -> list[Example]:
    """With each symmetric relation's reverses, which training would otherwise count as wrong."""
    examples = all_examples(path)
    symmetric = {relation.label for relation in _written_relations(path) if relation.symmetric}
    reverses = (
        e.reverse()._replace(relation=e.relation) for e in examples if e.relation in symmetric
    )
    return examples + list(reverses)


def descriptions_in(file: str | Path | None, *labelled: str | Path | None) -> dict[str, Wording]:
    """Those of `file` overrule any that stand beside the `labelled` examples."""
    written = (relation for path in labelled if path for relation in _written_relations(path))
    beside = {relation.label: relation.wording for relation in written if any(relation.wording)}
    return beside | (read_descriptions(Location.of(file)) if file else {})


def _written_relations(path: str | Path) -> Iterator[Relation]:
    for file in files_at(Location.of(path)):
        if is_relation_file(first_text(file)):
            yield from read_relation_file(file)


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
