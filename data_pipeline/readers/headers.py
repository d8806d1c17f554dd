"""Telling a table's header from its titles and from its first example."""

from collections import Counter
from statistics import median

from kshot.configs.errors import InputError
from kshot.configs.texts import Columns
from kshot.data_pipeline.records import Row
from kshot.data_pipeline.storage import Location

# The first of these that a header holds is taken.
TEXT_NAMES = [
    *(("text", "text2"), ("text1", "text2"), ("text_a", "text_b"), ("sentence1", "sentence2")),
    *(("premise", "hypothesis"), ("question1", "question2"), ("question", "sentence")),
    *(("text",), ("sentence",), ("body",), ("content",), ("message",), ("review",)),
    *(("description",), ("comment",), ("utterance",), ("question",), ("query",), ("tweet",)),
]
LABEL_NAMES = ["gold_label", "label", "class", "category", "intent", "topic", "sentiment", "target"]
KNOWN_NAMES = {*LABEL_NAMES, *(name for names in TEXT_NAMES for name in names)}
TITLE_ROWS = 5


def find_header(file: Location, rows: list[Row], columns: Columns) -> int | None:
    """The header's place among the rows. Whatever stands above it is a title."""
    if columns.header is False:
        return None
    asked = asked_names(columns)
    for place, row in enumerate(rows[: TITLE_ROWS + 1]):
        names = {cell.casefold() for cell in row.cells if cell}
        is_alone = len(names) == 1 and _is_wide(rows)
        if not is_alone and (names & asked or names <= KNOWN_NAMES or len(names & KNOWN_NAMES) > 1):
            return place
    top = next(p for p, row in enumerate(rows) if _filled(row) > 1) if _is_wide(rows) else 0
    return top if columns.header or _looks_like_header(file, rows[top], rows[top + 1 :]) else None


def asked_names(columns: Columns) -> set[str]:
    given = filter(None, (*columns.text, columns.label))
    return {name.casefold() for name in given if not is_number(name)}


def is_number(cell: str) -> bool:
    return cell.lstrip("-").replace(".", "", 1).isdecimal()


def _looks_like_header(file: Location, first: Row, below: list[Row]) -> bool:
    """Unlike a label, a column's name does not come again below."""
    names = {place: cell.casefold() for place, cell in enumerate(first.cells) if cell}
    values = [Counter(c[place].casefold() for _, c in below if place < len(c)) for place in names]
    if any(
        is_number(name) or name in seen for name, seen in zip(names.values(), values, strict=True)
    ):
        return False
    if KNOWN_NAMES.intersection(names.values()):
        return True
    labels_repeat = any(seen and min(seen.values()) > 1 for seen in values)
    if not any(" " in name for name in names.values()):
        words = median([len(" ".join(row.cells).split()) for row in below] or [0])
        return labels_repeat or words > 2 * len(names)
    if labels_repeat:
        raise InputError(
            f"{file}:{first.line}: is this a header, or a class's only example? "
            "Add columns.header=true or columns.header=false"
        )
    return False


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _is_wide(rows: list[Row]) -> bool:
    return 2 * sum(_filled(row) > 1 for row in rows) > len(rows)
