"""How work says where it stands, without knowing who is watching."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

DEV, SAVED = "dev", "saved"
"""The figures of a step that was scored on dev, and of one that left a checkpoint."""


class Progress(NamedTuple):
    activity: str
    done: int
    total: int | None
    figures: Mapping[str, float] = {}
    """Only what is new at this step."""


OnProgress = Callable[[Progress], None]


def ignore_progress(progress: Progress) -> None:
    pass
