"""Numbered lines of a text file, for the line-based formats."""

import io
from collections.abc import Iterator

from kshot.configs.errors import InputError
from kshot.data_pipeline.storage import MAX_WHOLE_BYTES, Location, too_large

MAX_LINE_CHARACTERS = 10_000_000
_LINE_OVERHEAD = 100  # what holding even an empty one costs


def read_lines(
    file: Location, *, blank: bool = False, most: float = MAX_WHOLE_BYTES
) -> Iterator[tuple[int, str]]:
    """Each line with its number; blank ones only on request. `most` limits all characters."""
    # Undecodable bytes are kept until their line is reached, so that the error can name it.
    with io.TextIOWrapper(file.open(), encoding="utf-8-sig", errors="surrogateescape") as text:
        number = size = 0
        try:
            while line := text.readline(MAX_LINE_CHARACTERS + 1):
                number += 1
                if len(line) > MAX_LINE_CHARACTERS:
                    raise InputError(f"{file}:{number}: over {MAX_LINE_CHARACTERS:,} characters")
                if (size := size + len(line) + _LINE_OVERHEAD) > most:
                    raise too_large(file)
                line.encode()
                if blank or not line.isspace():
                    yield number, line
        except UnicodeEncodeError:
            raise InputError(f"{file}:{number}: not UTF-8 text; save the file as UTF-8") from None
        except OSError as error:
            raise InputError(f"{file}:{number + 1}: cannot be read: {error}") from None


def first_text(file: Location) -> str:
    """Enough of a file's start to tell its format."""
    with file.open() as stream:
        return stream.read(1 << 16).decode("utf-8-sig", "replace").lstrip()


def tab_cells(line: str) -> list[str]:
    if '"' not in line:
        return list(map(str.strip, line.split("\t")))
    return [_unquote(cell.strip()) for cell in line.split("\t")]


def _unquote(cell: str) -> str:
    """Undoes a spreadsheet's quoting. A CSV parser would also eat the quote in `"Weird Al" Y.`."""
    inner = cell[1:-1]
    if len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in inner.replace('""', ""):
        return inner.replace('""', '"')
    return cell
