"""Large files as parts: one task cuts a file up cheaply, and any number of others parse it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeVar

from pydantic import ValidationError

from kshot.configs.errors import InputError, first_problem
from kshot.data_pipeline.readers.lines import MAX_LINE_CHARACTERS
from kshot.data_pipeline.storage import Location

T = TypeVar("T")

PART_BYTES = 1 << 20
BROKEN, RECORDS = "broken", "records"
"""The names of two counts. `broken/<file, line and cause>` counts one of the first few."""
_SHOWN = 3
_CLEARLY_WRONG = 100


class Broken(NamedTuple):
    message: str


Part = Callable[[], Iterable[list[T] | Broken]]
"""Gives what each record of the file holds, or why it cannot be read."""


class Chunk(NamedTuple):
    file: str
    first_line: int
    content: bytes


def chunks_of(file: Location, ending: bytes = b"\n") -> Iterator[Chunk]:
    """Runs of whole records. Only the last may lack its `ending`."""
    line = 1
    with file.open() as stream:
        waiting = stream.read(3).removeprefix(b"\xef\xbb\xbf")
        while read := stream.read(PART_BYTES):
            text = waiting + read
            if b"\r" in text:  # on its own it ends a line too, but the last may be half of a CRLF
                text = re.sub(rb"\r(?!\n|\Z)", b"\n", text)
            whole, end, waiting = text.rpartition(ending)
            if whole or end:
                yield Chunk(str(file), line, whole + end)
                line += whole.count(b"\n") + end.count(b"\n")
            if len(waiting) > MAX_LINE_CHARACTERS:
                raise InputError(f"{file}:{line}: over {MAX_LINE_CHARACTERS:,} bytes in one record")
    if waiting.strip():
        yield Chunk(str(file), line, waiting)


def line_parts(chunks: Iterable[Chunk], parse: Callable[[str], list[T]]) -> Iterator[Part[T]]:
    """`parse` raises a `ValueError` for a broken line."""
    return (partial(_parse_lines, chunk, parse) for chunk in chunks)


def ready_parts(records: Iterable[list[T] | Broken]) -> Iterator[Part[T]]:
    """For formats that cannot be cut without being parsed."""
    some, size = [], 0
    for record in records:
        some.append(record)
        if (size := size + len(str(record))) > PART_BYTES:
            yield partial(iter, some)
            some, size = [], 0
    yield partial(iter, some)


def attempt(parse: Callable[..., list[T]], value: object, file: str, line: int) -> list[T] | Broken:
    try:
        return parse(value.decode() if isinstance(value, bytes) else value)
    except UnicodeError:
        cause = "not UTF-8 text; save the file as UTF-8"
    except ValidationError as error:
        cause = first_problem(error)
    except (ValueError, RecursionError) as error:
        cause = str(error)
    return Broken(f"{file}:{line}: {cause}")


def read_parts(parts: Iterable[Part[T]]) -> tuple[list[T], Counter[str]]:
    """What they hold, and the counts of their records."""
    whole, counts = sift(record for part in parts for record in part())
    if counts[BROKEN] > _CLEARLY_WRONG and not whole:  # no need to read on for hours
        settle_broken(counts, 0)
    return list(chain.from_iterable(whole)), counts


def sift(records: Iterable[T | Broken]) -> tuple[list[T], Counter[str]]:
    """The whole records, and the counts of all."""
    whole, broken = [], []
    for record in records:
        if isinstance(record, Broken):
            broken.append(f"{BROKEN}/{record.message}")
        else:
            whole.append(record)
    counts = Counter({RECORDS: len(whole) + len(broken), BROKEN: len(broken)})
    counts.update(broken[:_SHOWN])
    return whole, counts


def strictly(parts: Iterable[Part[T]]) -> Iterator[T]:
    """What they hold, up to an error for the first broken record."""
    for record in (record for part in parts for record in part()):
        if isinstance(record, Broken):
            raise InputError(record.message)
        yield from record


def settle_broken(
    counts: Mapping[str, int], max_share: float, key: str = "corpus.max_broken"
) -> list[str]:
    """Raises if too many records are broken, and else says which. `key` sets the share."""
    broken, total = counts.get(BROKEN, 0), counts.get(RECORDS, 0)
    named = [name.partition("/")[2] for name in counts if name.startswith(f"{BROKEN}/")]
    shown = sorted(named, key=lambda message: (len(message.partition(": ")[0]), message))[:_SHOWN]
    if broken > max_share * total:
        advice = f"; see {key}" if key else ""
        raise InputError(f"{shown[0]} ({broken:,} of {total:,} records are broken{advice})")
    return shown


def _parse_lines(chunk: Chunk, parse: Callable[[str], list[T]]) -> Iterator[list[T] | Broken]:
    for number, line in enumerate(chunk.content.splitlines(), start=chunk.first_line):
        if line.strip():
            yield attempt(parse, line, chunk.file, number)
