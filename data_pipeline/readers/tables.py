"""A table as rows of cells: delimited text with any separator, a spreadsheet, or Parquet."""

import csv
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, dropwhile, islice

from kshot.configs.errors import InputError
from kshot.data_pipeline.readers.binary_tables import parquet_rows, xlsx_rows
from kshot.data_pipeline.readers.headers import TITLE_ROWS
from kshot.data_pipeline.readers.lines import MAX_LINE_CHARACTERS, read_lines, tab_cells
from kshot.data_pipeline.records import Row
from kshot.data_pipeline.storage import MAX_WHOLE_BYTES, Location

BINARY_TABLES = {"parquet": parquet_rows, "xlsx": xlsx_rows}
_SEPARATORS = "\t,;|"
_NO_SEPARATOR = "\x1f"
_LINES_TO_SAMPLE = 200
_CHARACTERS_TO_CHECK_FOR_TABS = 10_000_000


def read_table(file: Location, lone_headers: Collection[str]) -> tuple[list[Row], str]:
    """The rows that are not empty, and the separator. A lone header means a single column."""
    rows, separator = _open(file, lone_headers, MAX_WHOLE_BYTES)
    return list(rows), separator


def stream_table(file: Location, lone_headers: Collection[str]) -> Iterator[Row]:
    return _open(file, lone_headers, math.inf)[0]


def quoted_rows(file: Location, separator: str) -> Iterator[Row]:
    lines = (line for _, line in read_lines(file, blank=True, most=math.inf))
    return (row for row in _quoted(lines, separator, file) if any(row.cells))


def first_separator(lines: list[str]) -> str:
    """For rows of any length that begin with an id. Names hold commas, but never tabs."""
    firsts = (re.search(f"[{_SEPARATORS}]", re.sub('"[^"]*"', "", line)) for line in lines)
    found = Counter("\t" if "\t" in first.string else first[0] for first in firsts if first)
    return max(_SEPARATORS, key=found.__getitem__)


def _open(file: Location, lone_headers: Collection[str], most: float) -> tuple[Iterator[Row], str]:
    if binary := BINARY_TABLES.get(file.extension):
        return (row for row in binary(file, most) if any(row.cells)), ","
    rest = (line for _, line in read_lines(file, blank=True, most=most))
    first = list(islice(rest, _LINES_TO_SAMPLE))
    if "\t" in (sample := "".join(first)):
        first += islice(rest, _CHARACTERS_TO_CHECK_FOR_TABS * len(first) // len(sample))
    lines, separator = chain(first, rest), "\t"
    top = [re.split(f"[{_SEPARATORS}]", line.casefold()) for line in first[: TITLE_ROWS + 1]]
    named = [cells for cells in top if any(c.strip().strip('"') in lone_headers for c in cells)]
    if named and all(len(cells) == 1 for cells in named[:2]):  # or else the first is a title
        rows = _quoted(lines, _NO_SEPARATOR, file)
    elif _has_plain_tabs(first):
        rows = (Row(number, tab_cells(line)) for number, line in enumerate(lines, start=1))
    else:
        separator = max(_SEPARATORS, key=lambda each: _regularity(first[:_LINES_TO_SAMPLE], each))
        rows = _quoted(lines, separator, file)
    return (row for row in rows if any(row.cells)), separator


def _regularity(lines: list[str], separator: str) -> tuple[float, int]:
    """The share of rows that split alike. In a tie, a mark that a space follows is punctuation."""
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    widths = Counter(len(row) for row in rows if "".join(row).strip())
    agreeing = max((count for width, count in widths.items() if width > 1), default=0)
    return agreeing / max(widths.total(), 1), -"".join(lines).count(f"{separator} ")


def _has_plain_tabs(lines: list[str]) -> bool:
    """GLUE escapes no quotes. So if each line is a whole row, a quote never joins lines."""
    widths = [line.count("\t") + 1 for line in lines if line.strip()]
    body = list(dropwhile(lambda width: width == 1, widths))  # a title may come first
    return 2 * len(body) > len(widths) and min(body) == body[0]


def _quoted(lines: Iterable[str], separator: str, file: Location) -> Iterator[Row]:
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            yield Row(start, [cell.strip() for cell in cells])
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{file}:{start}: a quote or a separator is out of place ({error})"
        ) from None
