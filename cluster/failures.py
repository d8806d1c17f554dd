"""Telling failures that another attempt may get past from those that the user must mend."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from ray.exceptions import RayError, RayTaskError

from kshot.configs.errors import InputError


@contextmanager
def unwrapping_input_errors() -> Iterator[None]:
    """Brings a worker's input error, or its full disk, back to the user as it was raised."""
    try:
        yield
    except Exception as error:
        for cause in causes(error):
            is_full = isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT)
            if type(cause) is InputError or is_full:
                raise cause from None
        raise


def is_transient(error: BaseException) -> bool:
    """A lost worker shows as Ray's own error, or as a broken connection in the others."""
    return any(
        isinstance(cause, RayError | RuntimeError | OSError)
        or hasattr(cause, "health_check_failure")
        for cause in causes(error)
    )


def causes(error: BaseException) -> Iterator[BaseException]:
    yield error
    wrapped = [error.cause if isinstance(error, RayTaskError) else error.__cause__]
    wrapped += [getattr(error, "controller_failure", None)]
    for cause in [*wrapped, *getattr(error, "worker_failures", {}).values()]:
        if cause is not None:
            yield from causes(cause)
