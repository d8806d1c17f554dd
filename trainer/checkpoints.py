"""Checkpoints as whole tensors in safetensors, so that any workers and ZeRO stage can resume."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel
from safetensors.torch import load_file, save_file

from kshot.data_pipeline.outputs import Fingerprint, Output, check_format, stored_fingerprint
from kshot.data_pipeline.storage import Location
from kshot.trainer.engine import MOMENTS, Tensors
from kshot.trainer.loss_scaling import LossScale

FORMAT = 1
_OWN_NAME = re.compile(r"step-\d{9}(\.partial)?")


class TrainingState(BaseModel):
    """Batches and dropout are functions of the step, so no cursor or generator is kept."""

    format: int = FORMAT
    step: int = 0
    loss_scale: LossScale = LossScale()
    history: list[dict[str, float]] = []
    best_step: int | None = None
    best_score: float | None = None


@dataclass
class Snapshot:
    state: TrainingState = field(default_factory=TrainingState)
    weights: Tensors = field(default_factory=dict)
    moments: dict[str, Tensors] = field(default_factory=dict)
    best_weights: Tensors = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoints:
    """One stage's checkpoints. The previous one goes only once the next is whole."""

    folder: Location
    fingerprint: Fingerprint

    def latest(self) -> Output | None:
        whole = [c for c in self._own() if c.name[-1].isdigit() and stored_fingerprint(c)]
        return Output(whole[-1], self.fingerprint) if whole else None

    def load(self) -> Snapshot:
        """The latest checkpoint of this very run, or else the empty start."""
        latest = self.latest()
        if latest is None or not latest.is_done():
            return Snapshot()
        state = (latest.folder / "state.json").read_json()
        check_format(latest.folder, state.get("format"), FORMAT)
        with latest.folder.downloaded() as folder:
            return Snapshot(
                TrainingState.model_validate(state),
                weights=load_file(_file(folder, "weights")),
                moments={kind: load_file(_file(folder, kind)) for kind in MOMENTS},
                best_weights=load_file(_file(folder, "best_weights")),
            )

    def save(self, snapshot: Snapshot) -> None:
        output = Output(self.folder / f"step-{snapshot.state.step:09}", self.fingerprint)
        parts = {"weights": snapshot.weights, "best_weights": snapshot.best_weights}
        with output.writing() as draft, draft.uploading() as folder:
            (folder / "state.json").write_text(snapshot.state.model_dump_json())
            for name, tensors in (parts | snapshot.moments).items():
                save_file(tensors, _file(folder, name))
        self.clear(but=output.folder.name)

    def clear(self, but: str | None = None) -> None:
        """Removes only what kshot wrote: the folder may be one that the user had before."""
        for child in self._own():
            if child.name != but:
                child.remove_folder()
        self.folder.remove_if_empty()

    def _own(self) -> list[Location]:
        return [child for child in self.folder.children() if _OWN_NAME.fullmatch(child.name)]


def _file(folder: Path, name: str) -> Path:
    return folder / f"{name}.safetensors"
