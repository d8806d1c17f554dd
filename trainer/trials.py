"""What a search remembers of its trials. It is JSON, so that resuming unpickles nothing."""

import json
from dataclasses import dataclass

from pydantic import BaseModel

from kshot.configs.tuning import Point
from kshot.data_pipeline.outputs import check_format, digest
from kshot.data_pipeline.storage import Location, without_credentials

FORMAT = 1
_SUFFIX = ".trial.json"


def name_of(point: Point) -> str:
    return digest({key: json.dumps(value) for key, value in point.items()})[:12]  # order counts


class Trial(BaseModel):
    format: int = FORMAT
    name: str
    point: Point
    scores: dict[int, float] = {}
    """The best score on dev so far, by the percentage of its steps that the trial had taken."""
    seconds: float = 0
    threads: int | None = None
    error: str | None = None

    @property
    def percent(self) -> int:
        return max(self.scores, default=0)

    @property
    def score(self) -> float | None:
        return None if self.error else self.scores.get(self.percent)

    @property
    def rank(self) -> tuple[bool, int, float]:
        """Lower is better, and a finished trial beats any other."""
        return bool(self.error), -self.percent, -(self.score or 0)

    @property
    def status(self) -> str:
        stopped = "finished" if self.percent == 100 else f"stopped at {self.percent}%"
        return f"failed: {self.error}" if self.error else stopped


def ranked(trials: list[Trial]) -> list[Trial]:
    """Best first. Ties keep their order."""
    return sorted(trials, key=lambda trial: trial.rank)


@dataclass(frozen=True)
class TrialLog:
    """Failed trials are not kept, and so get another chance: the cause may be a full disk."""

    folder: Location

    def add(self, trial: Trial) -> None:
        if not trial.error:
            self.folder.make_folder()
            saved = without_credentials(trial.model_dump_json(indent=2))
            self._file(trial.point).write(saved.encode())

    def find(self, point: Point) -> Trial | None:
        file = self._file(point)
        return _read(file).model_copy(update={"point": point}) if file.exists() else None

    def trials(self) -> list[Trial]:
        files = [file for file in self.folder.children() if file.name.endswith(_SUFFIX)]
        return list(map(_read, files))

    def _file(self, point: Point) -> Location:
        return self.folder / f"{name_of(point)}{_SUFFIX}"


def _read(file: Location) -> Trial:
    content = file.read_json()
    check_format(file, content.get("format"), FORMAT)
    return Trial.model_validate(content)
