"""Texts and their labels: from a table, from JSON Lines, or one text to a line."""

import json
from typing import NamedTuple

from kshot.configs.errors import InputError
from kshot.configs.texts import Columns
from kshot.data_pipeline.readers.binary_tables import cell_text
from kshot.data_pipeline.readers.columns import LAST, Table
from kshot.data_pipeline.readers.lines import read_lines
from kshot.data_pipeline.records import Row, Text
from kshot.data_pipeline.storage import Location


class TextFile(NamedTuple):
    texts: list[Text]
    columns: Columns
    """How to read another file like this one: the header's names, or else what was set."""
    summary: str


def read_texts(
    file: Location, columns: Columns, *, labelled: bool = True, required: bool = True
) -> TextFile:
    """Unless `columns` are `required`, a file that lacks them is read by its own."""
    if file.extension == "txt" and not labelled:
        lines = list(read_lines(file))
        if not lines or not all("\t" in line.strip() for _, line in lines):
            texts = [Text((line.strip(),), None, f"{file}:{number}") for number, line in lines]
            return TextFile(texts, columns, f"{len(texts):,} lines")
    table = _json_lines(file) if file.extension in ("jsonl", "json") else Table.read(file, columns)
    if not required and not _has(table, columns, labelled):
        return read_texts(file, Columns(), labelled=labelled)
    return texts_in(table, columns, labelled)


def texts_in(table: Table, columns: Columns, labelled: bool) -> TextFile:
    places, label_place = table.choose(columns, labelled)
    needed = [*places, *([label_place] if labelled and label_place is not None else [])]
    texts = []
    for line, cells in table.body:
        if len(cells) <= max(needed):
            raise InputError(
                f"{table.file}:{line}: the row ends before '{table.names[max(needed)]}'"
            )
        label = cells[needed[-1]] if labelled else None
        if label == "":
            raise InputError(f"{table.file}:{line}: the label is empty")
        texts.append(Text(tuple(cells[place] for place in places), label, f"{table.file}:{line}"))

    names = [table.names[place] or str(place) for place in needed]
    summary = f"{len(texts):,} rows; text in column {' and '.join(names[: len(places)])}"
    if labelled:
        summary += f", label in {names[-1]}"
    if labelled and table.header:
        columns = Columns(text=names[:-1], label=LAST if columns.label == LAST else names[-1])
    return TextFile(texts, columns, summary)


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
    body = [
        Row(number, [cell_text(record.get(name)) for name in names]) for number, record in records
    ]
    return Table(file, Row(0, names), body)
