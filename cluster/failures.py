"""Bringing a worker's input error back to the user as it was raised."""

from collections.abc import Iterator
from contextlib import contextmanager

from ray.exceptions import RayTaskError

from kshot.configs.errors import InputError


@contextmanager
def unwrapping_input_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        for cause in _causes(error):
            if type(cause) is InputError:
                raise cause from None
        raise


def _causes(error: BaseException) -> Iterator[BaseException]:
    yield error
    wrapped = [error.cause if isinstance(error, RayTaskError) else error.__cause__]
    for cause in [*wrapped, *getattr(error, "worker_failures", {}).values()]:
        if cause is not None:
            yield from _causes(cause)
