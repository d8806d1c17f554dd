"""What every stage has: a folder, a fingerprint, and a way to fill the one from the other."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from kshot.configs.errors import InputError
from kshot.configs.loading import values_of
from kshot.configs.schema import Settings, TrainingSettings
from kshot.data_pipeline.outputs import Fingerprint, Output, digest, stored_fingerprint
from kshot.data_pipeline.readers.files import checksum_at
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import Source, resolve_model
from kshot.execution import Executor
from kshot.trainer.diagnosis import Evaluation
from kshot.trainer.progress import OnProgress

if TYPE_CHECKING:
    from kshot.trainer.checkpoints import Checkpoints

METRICS = "metrics.json"
DIAGNOSIS = "diagnosis.json"

S = TypeVar("S", bound=Settings)
T = TypeVar("T", bound=TrainingSettings)
Data = TypeVar("Data")


class Stage(ABC, Generic[S, Data]):
    """`data` is the run's small inputs, read and checked before any long work."""

    name: ClassVar[str]
    folder_name: ClassVar[str]
    doing: ClassVar[str]
    makes_model: ClassVar[bool] = False
    needs_ray: ClassVar[bool] = False
    keeps_model = True
    is_adopted = False

    def __init__(
        self, settings: S, data: Data, executor: Executor, previous: AnyStage | None
    ) -> None:
        self.settings = settings
        self.data = data
        self.executor = executor
        self.previous = previous
        self.root = Location.of(settings.output)
        self.folder = self.root / self.folder_name

    @abstractmethod
    def fingerprint(self) -> Fingerprint:
        """Whatever decides the result. Where and in how many pieces it is computed does not."""

    @abstractmethod
    def run(self, on_progress: OnProgress) -> None: ...

    def try_out(self, on_progress: OnProgress) -> None:
        """Runs a search's trial: its progress holds the scores, and nothing is written."""
        self.keeps_model = False
        self.run(on_progress)

    def move_to(self, root: Location) -> None:
        self.root, self.folder = root, root / self.folder_name
        self.output = Output(self.folder, self.output.fingerprint)

    def metrics(self) -> dict[str, Any]:
        """This stage's part of `metrics.json`, read from its folder."""
        return dict((self.folder / METRICS).read_json())

    def report(self) -> dict[str, Any]:
        """What else the report shows of this stage. A later stage's keys replace an earlier's."""
        return diagnosis_in(self.folder)

    @cached_property
    def output(self) -> Output:
        return Output(self.folder, self.fingerprint())

    @cached_property
    def source(self) -> Source:
        """The model to start from: the one that the stage before made, or else `model`."""
        if self.previous and self.previous.makes_model:
            return self.previous.folder
        return resolve_model(self.settings.model)

    def adopt(self) -> bool:
        """Accepts what an earlier command left in the folder, if it left anything."""
        if fingerprint := stored_fingerprint(self.folder):
            upstream = self._upstream() if self.makes_model else {}
            if changed := [key for key, value in upstream.items() if fingerprint.get(key) != value]:
                raise InputError(
                    f"{self.folder} was made with other {changed[0]}; give that, or make it again"
                )
            self.output, self.is_adopted = Output(self.folder, fingerprint), True
        return bool(fingerprint)

    def conflict(self) -> str | None:
        return self.output.conflict()

    def _values(self, *keys: str) -> Fingerprint:
        """Settings by dotted key. A section's name stands for all of its keys."""
        values = values_of(self.settings).items()
        return {key: value for key, value in values if {key, key.partition(".")[0]} & {*keys}}

    def _checksums(self, *keys: str) -> Fingerprint:
        files = self._values(*keys).items()
        return {key: file and checksum_at(Location.of(file)) for key, file in files}

    def _models(self, *keys: str) -> Fingerprint:
        """A folder is known by its contents, and a model on the hub by its name."""
        sources = {key: name and resolve_model(name) for key, name in self._values(*keys).items()}
        return {k: s.checksum() if isinstance(s, Location) else s for k, s in sources.items()}

    def _upstream(self) -> Fingerprint:
        """The stage before, and the model to start from."""
        previous = self.previous
        before = {previous.folder_name: digest(previous.output.fingerprint)} if previous else {}
        return before if previous and previous.makes_model else before | self._models("model")


AnyStage = Stage[Any, Any]


class TrainingStage(Stage[T, Data]):
    makes_model = True

    @property
    @abstractmethod
    def rows(self) -> int:
        """How many parts a step's batch has, for workers to share."""

    def check_workers(self, key: str) -> None:
        if (workers := self.executor.fewest_workers) > self.rows:
            raise InputError(f"a step has {self.rows} rows for {workers} workers; raise {key}")

    def conflict(self) -> str | None:
        latest = self._checkpoints(self.output).latest()
        return super().conflict() or (latest.conflict() if latest else None)

    def metrics(self) -> dict[str, Any]:
        state = training_state(self.folder)
        last = state["history"][-1] if state["history"] else {"step": 0}
        best = {key: state[key] for key in ("best_step", "best_score") if state[key] is not None}
        return {self.name: last | best}

    def report(self) -> dict[str, Any]:
        return {f"{self.name}_history": training_state(self.folder)["history"]}

    def _checkpoints(self, output: Output) -> Checkpoints:
        from kshot.trainer.checkpoints import Checkpoints

        return Checkpoints(self.root / "checkpoints" / output.folder.name, output.fingerprint)

    def _train(
        self,
        on_progress: OnProgress,
        work: Callable[..., None],
        *inputs: object,
        part: Output | None = None,
    ) -> None:
        """Calls `work(job, source, *inputs, on_progress)` on every worker.

        It fills this stage's folder, or else a `part` on the way to it, which is not plotted.
        """
        from kshot.trainer.job import Job

        output = part or self.output
        tensorboard = self.root / "tensorboard" if self.keeps_model and not part else None
        job = Job(self.settings, output, self._checkpoints(output), tensorboard, self.keeps_model)
        self.executor.train(partial(job.run, work, self.source, *inputs), self.rows, on_progress)


class ScoreStage(Stage[S, Data]):
    name, folder_name, doing = "score", "scores", "testing"

    @abstractmethod
    def evaluate(self, on_progress: OnProgress) -> dict[str, Evaluation]:
        """By their names in `metrics.json`. The first is the one that the report explains."""

    def run(self, on_progress: OnProgress) -> None:
        if self.executor.is_leader:
            evaluations = self.executor.compute(self.evaluate, on_progress)
            with self.output.writing() as draft:
                save_evaluations(draft, evaluations)


def save_evaluations(folder: Location, evaluations: dict[str, Evaluation]) -> None:
    name, first = next(iter(evaluations.items()))
    (folder / METRICS).write_json({name: each.scores for name, each in evaluations.items()})
    (folder / DIAGNOSIS).write_json({"of": name} | first.diagnosis)


def diagnosis_in(folder: Location) -> dict[str, Any]:
    return {"diagnosis": (folder / DIAGNOSIS).read_json()} if (folder / DIAGNOSIS).exists() else {}


def training_state(folder: Location) -> dict[str, Any]:
    return dict((folder / "training.json").read_json())
