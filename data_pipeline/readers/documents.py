"""Documents as JSON Lines: one object with a `text` on each line."""

from collections.abc import Iterator

from pydantic import BaseModel, ValidationError

from kshot.configs.errors import InputError, first_problem
from kshot.data_pipeline.readers.lines import read_lines
from kshot.data_pipeline.storage import Location


class _Document(BaseModel):
    text: str


def read_documents(file: Location) -> Iterator[str]:
    number = 0
    for number, line in read_lines(file):
        try:
            yield _Document.model_validate_json(line).text
        except ValidationError as error:
            raise InputError(
                f'{file}:{number}: expected {{"text": "..."}} on each line ({first_problem(error)})'
            ) from None
    if not number:
        raise InputError(f"{file} holds no documents")
