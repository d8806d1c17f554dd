"""The errors that end a command with a message instead of a traceback."""

from pydantic import ValidationError


class InputError(ValueError):
    """A setting or a file is wrong. The message says where, and what to change."""


def first_problem(error: ValidationError) -> str:
    """One line that names the field at fault."""
    problem = error.errors()[0]
    field = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ")
    return f"{field}: {message}" if field else message
