"""What every stage has: a folder, a fingerprint, and a way to fill the one from the other."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ClassVar

from kshot.configs.loading import flatten
from kshot.configs.schema import Settings
from kshot.data_pipeline.outputs import Fingerprint, Output, digest, stored_fingerprint
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import Source, resolve_model
from kshot.execution import Executor
from kshot.trainer.checkpoints import Checkpoints
from kshot.trainer.progress import OnProgress

METRICS = "metrics.json"


class Stage(ABC):
    name: ClassVar[str]
    folder_name: ClassVar[str]
    doing: ClassVar[str]

    def __init__(self, settings: Settings, executor: Executor, previous: Stage | None) -> None:
        self.settings = settings
        self.executor = executor
        self.previous = previous
        self.root = Location.of(settings.output)
        self.folder = self.root / self.folder_name

    @abstractmethod
    def fingerprint(self) -> Fingerprint:
        """Whatever decides the result. Where and in how many pieces it is computed does not."""

    @abstractmethod
    def run(self, on_progress: OnProgress) -> None: ...

    @abstractmethod
    def metrics(self) -> dict[str, Any]:
        """This stage's part of `metrics.json`, read from its folder."""

    @cached_property
    def output(self) -> Output:
        return Output(self.folder, self.fingerprint())

    def adopt(self) -> bool:
        """Accepts what an earlier command left in the folder, if it left anything."""
        if fingerprint := stored_fingerprint(self.folder):
            self.output = Output(self.folder, fingerprint)
        return bool(fingerprint)

    def conflict(self) -> str | None:
        return self.output.conflict()

    def _values(self, *keys: str) -> Fingerprint:
        """Settings by dotted key. A section's name stands for all of its keys."""
        values = flatten(self.settings.model_dump(mode="json"))
        return {key: value for key, value in values if {key, key.partition(".")[0]} & {*keys}}

    def _checksums(self, *keys: str) -> Fingerprint:
        files = self._values(*keys).items()
        return {key: file and Location.of(file).checksum() for key, file in files}

    def _upstream(self) -> Fingerprint:
        if self.previous is None:
            return {}
        return {self.previous.folder_name: digest(self.previous.output.fingerprint)}


class ModelStage(Stage):
    """A stage that starts from the last model trained in this run, or else from `model`."""

    @cached_property
    def source(self) -> Source:
        if isinstance(self.previous, TrainingStage):
            return self.previous.folder
        return resolve_model(self.settings.model)

    def _upstream(self) -> Fingerprint:
        if isinstance(self.previous, TrainingStage):
            return super()._upstream()
        return super()._upstream() | self._starting_model()

    def _starting_model(self) -> Fingerprint:
        source = resolve_model(self.settings.model)
        return {"model": source if isinstance(source, str) else source.checksum()}


class TrainingStage(ModelStage):
    def conflict(self) -> str | None:
        latest = self._checkpoints.latest()
        return super().conflict() or (latest.conflict() if latest else None)

    def metrics(self) -> dict[str, Any]:
        state = (self.folder / "training.json").read_json()
        last = state["history"][-1] if state["history"] else {"step": 0}
        best = {key: state[key] for key in ("best_step", "best_score") if state[key] is not None}
        return {self.name: last | best}

    @property
    def _checkpoints(self) -> Checkpoints:
        return Checkpoints(self.root / "checkpoints" / self.name, self.output.fingerprint)

    def _train(self, on_progress: OnProgress, work: Callable[..., None], *inputs: object) -> None:
        """Calls `work(job, source, *inputs, on_progress)` on every worker."""
        from kshot.trainer.loop import Job

        job = Job(self.settings, self.output, self._checkpoints, self.root / "tensorboard")
        self.executor.train(partial(work, job, self.source, *inputs), on_progress)
