"""Checking a search space, and finding which stages its trials can share."""

from collections.abc import Iterator
from typing import Any

from kshot.configs.errors import InputError
from kshot.configs.loading import MethodSettings, values_of, with_values
from kshot.configs.paths import FILE_KEYS, SPACE
from kshot.configs.tuning import Point, Range, Space
from kshot.console import console
from kshot.data_pipeline.outputs import Fingerprint
from kshot.data_pipeline.readers.files import checksum_at
from kshot.data_pipeline.storage import Location
from kshot.execution import Executor
from kshot.pipeline import plan
from kshot.relations.teaching import Teach
from kshot.stage import AnyStage, ScoreStage


def training_stages(settings: MethodSettings, executor: Executor) -> list[AnyStage]:
    """All but scoring, so that no trial sees a test score."""
    with console.capture():  # the notes on the inputs would come once for every plan
        stages = plan(settings, "finetune", executor)
    return [stage for stage in stages if not isinstance(stage, ScoreStage | Teach)]


def typed_space(settings: MethodSettings) -> Space:
    """Each choice and each end of a range goes through the schema, which refuses or types it."""

    def typed(key: str, value: Any) -> Any:
        try:
            return values_of(with_values(settings, {key: value}))[key]
        except InputError as error:
            raise InputError(f"{SPACE}{key}: {error}") from None

    space: Space = {}
    for key, values in settings.tune.space.items():
        if isinstance(values, list):
            choices = [typed(key, value) for value in values]
            space[key] = [each for n, each in enumerate(choices) if each not in choices[:n]]
        else:
            low, high, log = Range.parse(values)
            space[key] = Range(typed(key, low), typed(key, high), log)
    return space


def count_shared(settings: MethodSettings, space: Space, stages: list[AnyStage]) -> int:
    """How many of the first stages no searched key changes."""
    shared = len(stages) - 1
    for key, values in space.items():
        plans = [training_stages(with_values(settings, p), Executor()) for p in _ends(key, values)]
        first, last, usual = ([s.output.fingerprint for s in each] for each in (*plans, stages))
        if len(values) > 1 and first == last:
            raise InputError(f"{SPACE}{key}: no stage of this run changes with that key")
        while not first[:shared] == last[:shared] == usual[:shared]:
            shared -= 1
    return shared


def searched_files(space: Space) -> Fingerprint:
    """The checksums of files among the choices, whose trials are stale if they change."""
    files = [file for key in FILE_KEYS for file in space.get(key, []) if file]
    return {str(file): checksum_at(file) for file in map(Location.of, map(str, files))}


def _ends(key: str, values: list[Any] | Range) -> Iterator[Point]:
    for end in values[:2] if isinstance(values, Range) else (values[0], values[-1]):
        yield {key: end}
