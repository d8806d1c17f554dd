"""Finding a table's header, and which columns hold the text and the label."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

from kshot.configs.errors import InputError
from kshot.configs.texts import Columns
from kshot.data_pipeline.readers.tables import Row
from kshot.data_pipeline.storage import Location

# The first of these that a header holds is taken.
_TEXT_NAMES = [
    names.split()
    for names in [
        "text text2",
        " text1 text2",
        " text_a text_b",
        " sentence1 sentence2",
        " premise hypothesis",
        "question1 question2",
        " question sentence",
        " text",
        " sentence",
        " body",
        " content",
        " message",
        " review",
        "description",
        " comment",
        " utterance",
        " question",
        " query",
        " tweet",
    ]
]
_LABEL_NAMES = [
    "gold_label",
    "label",
    "class",
    "category",
    "intent",
    "topic",
    "sentiment",
    "target",
]
_WORDS_IN_A_NAME = 3
LAST = "-1"


@dataclass(frozen=True)
class Table:
    file: Location
    header: Row | None
    body: list[Row]

    @classmethod
    def of(cls, file: Location, rows: list[Row], columns: Columns) -> Self:
        if not rows:
            raise InputError(f"{file} is empty")
        # A title fills one cell of a table that has more.
        filled = [sum(map(bool, row.cells)) for row in rows]
        is_wide = 2 * sum(count > 1 for count in filled) > len(rows)
        top = next(place for place, count in enumerate(filled) if count > 1) if is_wide else 0
        has_header = _is_header(rows[top:], columns) if columns.header is None else columns.header
        header, body = (rows[top], rows[top + 1 :]) if has_header else (None, rows)
        if not body:
            raise InputError(f"{file} has a header and no rows")
        width = len(rows[top].cells)
        if columns.label == LAST:  # SNLI's rows differ in length, and end with their label
            body = [Row(line, [*cells[:-1][: width - 1], cells[-1]]) for line, cells in body]
        for line, cells in body:
            if len(cells) < len(_trimmed(rows[top].cells)) or any(cells[width:]):
                raise InputError(
                    f"{file}:{line}: {len(cells)} cells, where line {rows[top].line} has {width}; "
                    "a text that holds the separator needs quotes"
                )
        return cls(file, header, body)

    @property
    def names(self) -> list[str]:
        """The header's, or else numbers."""
        numbers = range(len(self.body[0].cells))
        return self.header.cells if self.header else list(map(str, numbers))

    def find(self, column: str) -> int | None:
        folded = [name.casefold() for name in self.names]
        if folded.count(column.casefold()) > 1:
            raise InputError(f"{self.file}: two columns are named '{column}'")
        if column == LAST:
            return len(folded) - 1
        if column.casefold() in folded:
            return folded.index(column.casefold())
        return int(column) if column.isdecimal() and int(column) < len(folded) else None

    def choose(self, columns: Columns, labelled: bool) -> tuple[list[int], int | None]:
        """The columns that are set, then well-known names, then what a table of two leaves."""
        texts = [self._require(name) for name in columns.text] or self._known_texts()
        label = self._require(columns.label) if columns.label and labelled else None
        if label is None:
            label = next(
                (place for place in map(self.find, _LABEL_NAMES) if place is not None), None
            )
        used = [place for place in range(len(self.names)) if any(self._column(place))]
        spare = [place for place in used if place != label and place not in texts]
        if label is None and not texts and len(spare) == 2:
            label = min(spare, key=self._variety)
            spare.remove(label)
        if not texts and len(spare) == 1:
            texts = spare
        elif label is None and len(spare) == 1:
            label = spare[0]
        if not texts or (labelled and label is None):
            key = "label" if texts else "text"
            raise InputError(
                f"{self.file}: which column holds the {key}? "
                f"Set columns.{key} to one of: {', '.join(self.names)}"
            )
        return texts, label

    def _require(self, column: str) -> int:
        if (place := self.find(column)) is None:
            raise InputError(f"{self.file} has no column '{column}', only: {', '.join(self.names)}")
        return place

    def _known_texts(self) -> list[int]:
        for names in _TEXT_NAMES:
            places = [place for place in map(self.find, names) if place is not None]
            if len(places) == len(names):
                return places
        return []

    def _column(self, place: int) -> list[str]:
        return [cells[place] for _, cells in self.body if place < len(cells)]

    def _variety(self, place: int) -> tuple[int, int]:
        """Labels repeat, and are shorter than texts."""
        return len(set(self._column(place))), sum(map(len, self._column(place)))


def _is_header(rows: list[Row], columns: Columns) -> bool:
    """A header's cells are short, and unlike labels they do not come again below."""
    names = [cell.casefold() for cell in _trimmed(rows[0].cells)]
    below = [
        Counter(cells[place].casefold() for _, cells in rows[1:] if place < len(cells))
        for place in range(len(names))
    ]
    if any(name and name in values for name, values in zip(names, below, strict=True)):
        return False
    asked = {
        name.casefold()
        for name in (*columns.text, columns.label or "0")
        if not name.lstrip("-").isdecimal()
    }
    if asked.intersection(names):
        return True
    if any(
        name.replace(".", "").isdecimal() or len(name.split()) > _WORDS_IN_A_NAME for name in names
    ):
        return False
    known = {*_LABEL_NAMES, *(name for group in _TEXT_NAMES for name in group)}
    above_labels = any(values and 2 * len(values) <= values.total() for values in below)
    return above_labels or bool(known.intersection(names))


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max(place for place, cell in enumerate(cells) if cell) + 1]
