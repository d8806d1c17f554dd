"""Labelled relations in any layout, their descriptions, and FewRel's leaderboard episodes."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, Self, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError, model_validator

from kshot.configs.errors import InputError, first_problem
from kshot.data_pipeline.readers.lines import first_text, read_lines
from kshot.data_pipeline.readers.parts import Broken, attempt
from kshot.data_pipeline.readers.relation_file import is_relation_file, read_relation_file
from kshot.data_pipeline.readers.semeval import SENTENCE, read_semeval
from kshot.data_pipeline.readers.sentences import DocRed, FewRel, NotEmpty, OpenNre, Tacred
from kshot.data_pipeline.readers.tables import read_table
from kshot.data_pipeline.records import Example, Question, Wording
from kshot.data_pipeline.storage import Location

T = TypeVar("T")

_NO_RELATION = {"no_relation", "no relation", "unrelated", "other", "na", "none"}
_DIRECTION = re.compile(r"\((e1,\s*e2|e2,\s*e1)\)$")
_NO_DESCRIPTION = "No description defined"


def read_examples(file: Location) -> list[Example]:
    """The relation is None where the label says that there is none."""
    return [example for record in read_records(file) for example in record]


def read_records(file: Location) -> list[list[Example]]:
    """The examples of each of DocRED's documents. In other layouts, a record has one."""
    start = first_text(file)
    records: Iterable[list[Example]]
    if is_relation_file(start):
        records = ([each] for relation in read_relation_file(file) for each in relation.examples)
    elif SENTENCE.match(start):
        records = ([example] for example in read_semeval(file))
    else:
        records = _from_json(file, start)
    return [list(map(_directed, record)) for record in records]


def _from_json(file: Location, start: str) -> Iterator[list[Example]]:
    if not start.startswith(("{", "[")):
        cause = "not JSON, nor SemEval's layout, nor relations under headings such as `# born in`"
        raise InputError(f"{file}: {cause}" if start else f"{file} is empty")
    for place, number, parse, record in _records(file, start):
        if isinstance(found := attempt(parse, record, place, number), Broken):
            raise InputError(found.message)
        yield found


def _records(
    file: Location, start: str
) -> Iterable[tuple[str, int, Callable[[Any], list[Example]], Any]]:
    """JSON Lines are known by their line, and the items of a list by their number."""
    if file.extension == "jsonl" or re.match(r"\{.*\}\s*[\r\n]\s*\{", start):
        return (
            (str(file), n, lambda line: _examples(json.loads(line)), line)
            for n, line in read_lines(file)
        )
    if isinstance(content := file.read_json(), list):
        return ((f"{file}, item", n, _examples, each) for n, each in enumerate(content, start=1))
    if isinstance(content, dict) and isinstance(content.get("relation"), str):
        return [(str(file), 1, _examples, content)]
    groups = _validated(file, TypeAdapter(dict[str, list[Any]]), content, "labelled examples")
    return (
        (f"{file}, {relation}, item", number, partial(_of_relation, relation), each)
        for relation, group in groups.items()
        for number, each in enumerate(group, start=1)
    )


def _of_relation(relation: str, record: Any) -> list[Example]:
    return [FewRel.model_validate(record).example(relation)]


def _examples(record: Any) -> list[Example]:
    keys = {key.lower() for key in record} if isinstance(record, dict) else set()
    layout = DocRed if "vertexset" in keys else Tacred if "subj_start" in keys else OpenNre
    return list(layout.model_validate(record).examples())


def means_none(label: str) -> bool:
    return label.casefold() in _NO_RELATION


def _directed(example: Example) -> Example:
    """SemEval's `Cause-Effect(e2,e1)` is `Cause-Effect`, from the second entity to the first."""
    text, head, tail, label = example
    relation, *direction = _DIRECTION.split(str(label).strip())
    if means_none(relation):
        return Example(text, head, tail)
    is_reversed = direction and direction[0].startswith("e2")
    return (
        Example(text, tail, head, relation) if is_reversed else Example(text, head, tail, relation)
    )


class _Episode(BaseModel):
    meta_train: NotEmpty[NotEmpty[FewRel]]
    meta_test: FewRel
    relation: list[str] | None = None

    @model_validator(mode="after")
    def _is_a_question(self) -> Self:
        if self.relation and len(self.relation) != len(self.meta_train):
            raise ValueError("'relation' and 'meta_train' differ in length")
        self.question()
        return self

    def question(self) -> Question:
        supports = [
            [sentence.example(self.relation[way] if self.relation else None) for sentence in shots]
            for way, shots in enumerate(self.meta_train)
        ]
        return Question(supports, self.meta_test.example(None))


def read_questions(file: Location) -> list[Question]:
    episodes = _validated(
        file, TypeAdapter(list[_Episode]), file.read_json(), "leaderboard episodes"
    )
    return [episode.question() for episode in episodes]


def read_descriptions(file: Location) -> dict[str, Wording]:
    if is_relation_file(start := first_text(file)):
        return {relation.label: relation.wording for relation in read_relation_file(file)}
    entries: dict[str, tuple[str, str] | str]
    if start.startswith(("{", "[")):
        layout = TypeAdapter(dict[str, tuple[str, str] | str])
        entries = _validated(file, layout, file.read_json(), "descriptions")
    else:
        entries = dict(_table_entries(file))
    descriptions = {}
    for relation, entry in entries.items():
        name, description = ("", entry) if isinstance(entry, str) else entry
        if any(wording := Wording(name.strip(), description.replace(_NO_DESCRIPTION, "").strip())):
            descriptions[relation] = wording
    return descriptions


def _table_entries(file: Location) -> Iterator[tuple[str, tuple[str, str]]]:
    """A relation and its name, as in Wikidata5M, and a `description` if the header has one."""
    rows = [cells for _, cells in read_table(file, lone_headers=())[0] if any(cells[1:])]
    if not rows:
        raise InputError(f"{file}: expected JSON, or a table of relations and their names")
    header = [cell.casefold() for cell in rows[0]]
    place = header.index("description") if "description" in header else None
    for cells in rows[bool(place) :]:
        yield cells[0], (cells[1], "".join(cells[place : place + 1]) if place else "")


def _validated(file: Location, layout: TypeAdapter[T], content: Any, kind: str) -> T:
    try:
        return layout.validate_python(content)
    except ValidationError as error:
        raise InputError(
            f"{file}: not FewRel's layout for {kind}: {first_problem(error)}"
        ) from None
