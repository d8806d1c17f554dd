"""Texts and their labels: from a CSV or TSV, from JSON Lines, or one text to a line."""

import json
from typing import NamedTuple

from kshot.configs.errors import InputError
from kshot.configs.texts import Columns
from kshot.data_pipeline.readers.columns import LAST, Table
from kshot.data_pipeline.readers.lines import read_lines
from kshot.data_pipeline.readers.tables import Row, read_table
from kshot.data_pipeline.records import Text
from kshot.data_pipeline.storage import Location


class TextFile(NamedTuple):
    texts: list[Text]
    columns: Columns
    """Where they were found."""


def read_texts(
    file: Location, columns: Columns, *, labelled: bool = True, required: bool = True
) -> TextFile:
    """Unless `columns` are `required`, a file that lacks them is read by its own."""
    suffixes = file.name.lower().split(".")[1:]
    if "txt" in suffixes and not labelled:
        lines = read_lines(file)
        return TextFile([Text((line.strip(),), None, f"{file}:{n}") for n, line in lines], columns)
    if "jsonl" in suffixes:
        table = _json_lines(file)
    else:
        table = Table.of(file, read_table(file)[0], columns)
    if not required and not _has(table, columns, labelled):
        columns = Columns()
    return texts_in(table, columns, labelled)


def texts_in(table: Table, columns: Columns, labelled: bool) -> TextFile:
    places, label_place = table.choose(columns, labelled)
    texts = []
    for line, cells in table.body:
        label = cells[label_place] if labelled and label_place is not None else None
        if label == "":
            raise InputError(f"{table.file}:{line}: the label is empty")
        texts.append(Text(tuple(cells[place] for place in places), label, f"{table.file}:{line}"))
    label_name = None if label_place is None else table.names[label_place] or str(label_place)
    names = [table.names[place] or str(place) for place in places]
    return TextFile(texts, Columns(text=names, label=LAST if columns.label == LAST else label_name))


def _has(table: Table, columns: Columns, labelled: bool) -> bool:
    """Numbers describe a file with no header, so they say nothing of one that has names."""
    wanted = [*columns.text, *([columns.label] if labelled and columns.label else [])]
    return {name.casefold() for name in wanted} <= {
        name.casefold() for name in (*table.names, LAST)
    }


def _json_lines(file: Location) -> Table:
    records = []
    for number, line in read_lines(file):
        try:
            record = json.loads(line)
            json.dumps(record, ensure_ascii=False).encode()  # JSON can spell half a character
        except ValueError as error:
            raise InputError(f"{file}:{number}: not valid JSON text: {error}") from None
        if not isinstance(record, dict):
            raise InputError(f'{file}:{number}: expected an object, such as {{"text": "..."}}')
        records.append((number, record))
    if not records:
        raise InputError(f"{file} is empty")
    names = list(dict.fromkeys(name for _, record in records for name in record))
    body = [Row(number, [_cell(record.get(name)) for name in names]) for number, record in records]
    return Table(file, Row(0, names), body)


def _cell(value: object) -> str:
    return "" if value is None else str(value).strip()
