"""Documents in small batches, which are the same wherever they are scored."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import Any, TypeVar

from kshot.data_pipeline.readers.documents import document_parts, from_object
from kshot.data_pipeline.readers.files import files_at
from kshot.data_pipeline.readers.parts import Broken, attempt, strictly
from kshot.data_pipeline.records import Document
from kshot.data_pipeline.storage import Location

Given = str | Mapping[str, Any]
"""A text, or an object with `text`, and optionally `id` and `mentions`."""
Record = TypeVar("Record", bound=Document | Broken)
_BATCH_CHARACTERS = 30_000


def given_documents(documents: Iterable[Given]) -> Iterator[Document]:
    """One with no id gets its index."""
    records = ({"text": each} if isinstance(each, str) else each for each in documents)
    parsed = (attempt(from_object, each, "document", n) for n, each in enumerate(records))
    for index, document in enumerate(strictly([lambda: parsed])):
        yield document._replace(id=index) if document.id is None else document


def stored_documents(path: Location, column: str | None) -> Iterator[Document | Broken]:
    """One with no id gets its file's name, and its number there."""
    for file in files_at(path):
        records = (r for part in document_parts(file, column, annotated=True) for r in part())
        name, numbers = file.name if file == path else str(file), count(1)
        for record in records:
            for each in [record] if isinstance(record, Broken) else record:
                place = f"{name}#{next(numbers)}"
                is_unnamed = isinstance(each, Document) and each.id is None
                yield each._replace(id=place) if is_unnamed else each  # type: ignore[call-arg]


def in_batches(documents: Iterable[Record]) -> Iterator[list[Record]]:
    batch, size = [], 0
    for document in documents:
        batch.append(document)
        if (size := size + len(document[0]) + 20) >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
