"""Delimited text as rows of cells, whichever separator it was saved with."""

import csv
from collections import Counter
from collections.abc import Collection
from itertools import dropwhile
from typing import NamedTuple

from kshot.configs.errors import InputError
from kshot.data_pipeline.readers.lines import MAX_LINE_CHARACTERS, read_lines, tab_cells
from kshot.data_pipeline.storage import Location

_SEPARATORS = "\t,;|"
_NO_SEPARATOR = "\x1f"
_LINES_TO_SAMPLE = 200
_TITLE_LINES = 4


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_table(file: Location, lone_headers: Collection[str]) -> tuple[list[Row], str]:
    """The rows that are not empty, and the separator. A lone header means a single column."""
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    lines = [line for _, line in read_lines(file, blank=True)]
    rows, separator = _plain_tabs(lines), "\t"
    if any(line.strip().strip('"').casefold() in lone_headers for line in lines[:_TITLE_LINES]):
        rows = _quoted(lines, _NO_SEPARATOR, file)
    elif rows is None:
        separator = max(_SEPARATORS, key=lambda each: _regularity(lines[:_LINES_TO_SAMPLE], each))
        rows = _quoted(lines, separator, file)
    return [row for row in rows if any(row.cells)], separator


def _regularity(lines: list[str], separator: str) -> tuple[float, int]:
    """The share of rows that split alike. In a tie, a mark that a space follows is punctuation."""
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    widths = Counter(len(row) for row in rows if "".join(row).strip())
    agreeing = max((count for width, count in widths.items() if width > 1), default=0)
    return agreeing / max(widths.total(), 1), -"".join(lines).count(f"{separator} ")


def _plain_tabs(lines: list[str]) -> list[Row] | None:
    """GLUE escapes no quotes. So if each line is a whole row, a quote never joins lines."""
    rows = [Row(number, tab_cells(line)) for number, line in enumerate(lines, start=1)]
    widths = [len(row.cells) for row in rows if any(row.cells)]
    body = list(dropwhile(lambda width: width == 1, widths))  # a title may come first
    return rows if 2 * len(body) > len(widths) and min(body) == body[0] else None


def _quoted(lines: list[str], separator: str, file: Location) -> list[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows, start = [], 1
    try:
        for cells in reader:
            rows.append(Row(start, [cell.strip() for cell in cells]))
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{file}:{start}: a quote or a separator is out of place ({error})"
        ) from None
    return rows
