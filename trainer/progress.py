"""How work says where it stands, without knowing who is watching."""

from collections.abc import Callable, Mapping
from typing import NamedTuple


class Progress(NamedTuple):
    activity: str
    done: int
    total: int | None
    figures: Mapping[str, float] = {}


OnProgress = Callable[[Progress], None]


def ignore_progress(progress: Progress) -> None:
    pass
