"""Relations as a person writes them: a heading each, and examples with [head] and {tail}."""

import re
from collections.abc import Iterable

from kshot.configs.errors import InputError
from kshot.data_pipeline.readers.lines import read_lines
from kshot.data_pipeline.records import Example, Relation
from kshot.data_pipeline.storage import Location

_HEADING = re.compile(r"#+\s*(?=[^\s#])")
_BULLET = re.compile(r"^[-*•]\s+")
_FIELD = re.compile(r"(name|description|head|tail|symmetric)\s*:\s*(.*)", re.IGNORECASE)
_MARK = re.compile(r"(\\?[\[\]{}])")
_TRUTH = {"yes": True, "true": True, "no": False, "false": False}


def is_relation_file(start: str) -> bool:
    return bool(_HEADING.match(start))


def read_relation_file(file: Location) -> list[Relation]:
    relations: list[Relation] = []
    examples: list[list[Example]] = []
    depths: list[int] = []
    for number, written in read_lines(file):
        line = _BULLET.sub("", written.strip())
        try:
            if (heading := _HEADING.match(line)) and not {*"[{"} <= {*line}:
                label = line[heading.end() :]
                if any(label.casefold() == each.label.casefold() for each in relations):
                    raise ValueError(f"'{label}' is there twice")
                relations.append(Relation(label))
                examples.append([])
                depths.append(heading[0].count("#"))
            elif not relations:
                raise ValueError("expected a heading, such as `# born in`")
            elif field := _FIELD.fullmatch(line):
                relations[-1] = _with_field(relations[-1], field[1].lower(), field[2])
            else:
                examples[-1].append(marked_example(line, relations[-1].label))
        except ValueError as error:
            raise InputError(f"{file}:{number}: {error}") from None
    filled = [r._replace(examples=tuple(e)) for r, e in zip(relations, examples, strict=True)]
    has_title = filled[1:] and depths[0] < depths[1] and filled[0] == Relation(filled[0].label)
    return filled[1:] if has_title else filled


def marked_example(marked: str, relation: str | None) -> Example:
    """A backslash before a bracket keeps it as text."""
    text, places = "", []
    for index, piece in enumerate(_MARK.split(marked)):
        if index % 2 and len(piece) == 1:
            places.append((piece, len(text)))
        else:
            text += piece[-1] if index % 2 else piece
    at = dict(places)
    if len(places) != 4 or len(at) != 4:
        raise ValueError(
            "an example needs one [head] and one {tail}; put a backslash before any other bracket"
        )
    head, tail = (at["["], at["]"]), (at["{"], at["}"])
    if not all(text[start:end].strip() for start, end in (head, tail)):
        raise ValueError("the [head] or the {tail} is empty")
    return Example(text, head, tail, relation)


def entity_types(types: str | Iterable[str]) -> tuple[str, ...]:
    written = re.split("[,;|]", types) if isinstance(types, str) else types
    return tuple(filter(None, map(str.strip, written)))


def _with_field(relation: Relation, field: str, value: str) -> Relation:
    if field == "symmetric":
        if value.lower() not in _TRUTH:
            raise ValueError("symmetric is yes or no")
        return relation._replace(symmetric=_TRUTH[value.lower()])
    if field == "head":
        return relation._replace(head_types=entity_types(value))
    if field == "tail":
        return relation._replace(tail_types=entity_types(value))
    return relation._replace(wording=relation.wording._replace(**{field: value}))
