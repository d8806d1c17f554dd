"""A table's header and body, and which columns hold the text and the label."""

from dataclasses import dataclass
from typing import Self

from kshot.configs.errors import InputError
from kshot.configs.texts import Columns
from kshot.data_pipeline.readers.headers import (
    LABEL_NAMES,
    TEXT_NAMES,
    asked_names,
    find_header,
    is_number,
)
from kshot.data_pipeline.readers.tables import read_table
from kshot.data_pipeline.records import Row
from kshot.data_pipeline.storage import Location

LAST = "-1"


@dataclass(frozen=True)
class Table:
    file: Location
    header: Row | None
    body: list[Row]
    separator: str = ","

    @classmethod
    def read(cls, file: Location, columns: Columns) -> Self:
        text_names = {names[0] for names in TEXT_NAMES} | asked_names(columns)
        rows, separator = read_table(file, lone_headers=text_names)
        if not rows:
            raise InputError(f"{file} is empty")
        place = 0 if file.extension == "parquet" else find_header(file, rows, columns)
        header, body = (None, rows) if place is None else (rows[place], rows[place + 1 :])
        body = [row for row in body if not header or row.cells != header.cells]  # joined exports
        if not body:
            raise InputError(f"{file} has a header and no rows")
        first = header or body[0]
        width = len(first.cells)
        if columns.label == LAST:  # SNLI's rows differ in length, and end with their label
            body = [Row(line, [*cells[:-1][: width - 1], cells[-1]]) for line, cells in body]
        for line, cells in body:
            if any(cells[width:]):
                raise InputError(
                    f"{file}:{line}: {len(cells)} cells, where line {first.line} has {width}; "
                    "a text that holds the separator needs quotes, and a title needs a header"
                )
        return cls(file, header, body, separator)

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
        texts = [self._require(name) for name in columns.text] or self._known(TEXT_NAMES)
        if columns.label and labelled:
            labels = [self._require(columns.label)]
        else:
            labels = self._known([(name,) for name in LABEL_NAMES])
        spare = [p for p in range(len(self.names)) if p not in texts + labels and self._values(p)]
        if not labels and len(spare) == (1 if texts else 2):
            fewest = min(spare, key=self._variety)
            if self._could_be_labels(fewest, labelled):
                labels = [spare.pop(spare.index(fewest))]
        worded = [place for place in spare if not all(map(is_number, self._values(place)))]
        if not texts and len(worded) == 1:
            texts = worded
        if not texts or (labelled and not labels):
            key = "label" if texts else "text"
            raise InputError(
                f"{self.file}: which column holds the {key}? "
                f"Set columns.{key} to one of: {', '.join(self.names)}"
            )
        return texts, labels[0] if labels else None

    def _require(self, column: str) -> int:
        if (place := self.find(column)) is None:
            raise InputError(f"{self.file} has no column '{column}', only: {', '.join(self.names)}")
        return place

    def _known(self, choices: list[tuple[str, ...]]) -> list[int]:
        for names in choices:
            places = [p for p in map(self.find, names) if p is not None and self._values(p)]
            if len(places) == len(names):
                return places
        return []

    def _values(self, place: int) -> list[str]:
        return [cells[place] for _, cells in self.body if place < len(cells) and cells[place]]

    def _variety(self, place: int) -> tuple[int, int]:
        """Labels repeat, and are shorter than texts."""
        return len(set(self._values(place))), sum(map(len, self._values(place)))

    def _could_be_labels(self, place: int, expected: bool) -> bool:
        """Not row numbers. Where no labels are expected, only values that clearly repeat."""
        values = self._values(place)
        if not expected:
            return 2 * len(set(values)) <= len(values)
        return len(set(values)) < len(values) or not all(map(is_number, values)) or len(values) < 3
