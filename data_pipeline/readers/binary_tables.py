"""Parquet files and spreadsheets, as the rows that their CSV export would have."""

import json
import zipfile
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from kshot.configs.errors import InputError
from kshot.data_pipeline.compression import check_expansion
from kshot.data_pipeline.records import Row
from kshot.data_pipeline.storage import MAX_WHOLE_BYTES, Location, too_large

_ROWS_AT_ONCE = 64  # of which each may be huge


def cell_text(value: object) -> str:
    if isinstance(value, list):
        return "|".join(map(cell_text, value))
    if isinstance(value, float) and value.is_integer():  # as in a column that has gaps
        return str(int(value))
    return "" if value is None else str(value).strip()


def parquet_rows(file: Location, most: float) -> Iterator[Row]:
    """The header is row 0. Classes that Hugging Face stores as numbers get their names back."""
    from pyarrow import parquet

    try:
        with file.open_stored() as stored:
            table = parquet.ParquetFile(stored, buffer_size=1 << 20)
            schema = table.schema_arrow
            classes = _class_names(schema.metadata or {})
            yield Row(line := 0, list(schema.names))
            size = 0
            for batch in table.iter_batches(_ROWS_AT_ONCE, use_threads=False):
                if (size := size + batch.nbytes) > most:
                    raise too_large(file)
                check_expansion(str(file), size, stored.size())
                for record in batch.to_pylist():
                    named = (classes[k].get(v) if k in classes else v for k, v in record.items())
                    yield Row(line := line + 1, list(map(cell_text, named)))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file} cannot be read as Parquet: {error}") from None


def xlsx_rows(file: Location, most: float) -> Iterator[Row]:
    import openpyxl

    try:
        with file.open_stored() as stored:
            size = sum(each.file_size for each in zipfile.ZipFile(stored).filelist)
            if size > min(most, MAX_WHOLE_BYTES):  # its strings are all held in memory
                raise too_large(file)
            check_expansion(str(file), size, stored.size())
            book = openpyxl.load_workbook(stored, read_only=True, data_only=True)
            filled = [
                sheet for sheet in book if sheet.sheet_state == "visible" and any(_rows(sheet))
            ]
            if len(filled) > 1:
                titles = ", ".join(sheet.title for sheet in filled)
                raise InputError(f"{file} has several sheets ({titles}); save one on its own")
            for sheet in filled:
                yield from _rows(sheet)
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise InputError(f"{file} cannot be read as xlsx: {error}") from None


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # which some programs write wrongly
    for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        if any(cells := list(map(cell_text, values))):
            yield Row(line, cells)


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, dict[int, str]]:
    features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    return {
        column: dict(enumerate(feature["names"]))
        for column, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    }
