"""What a training stage is told, in a form that can be sent to its workers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from kshot.configs.schema import TrainingSettings
from kshot.data_pipeline.outputs import Output
from kshot.data_pipeline.storage import Location
from kshot.trainer.checkpoints import Checkpoints, TrainingState
from kshot.trainer.world import World

S = TypeVar("S", bound=TrainingSettings)


@dataclass(frozen=True)
class Job(Generic[S]):
    settings: S
    output: Output
    checkpoints: Checkpoints
    tensorboard: Location | None
    keeps_model: bool = True
    """A search's trial is run for its scores alone, and writes nothing."""

    def run(self, work: Callable[..., None], *inputs: object) -> None:
        """A worker may be lost after the output is whole, and the job is then started again."""
        if not (self.keeps_model and self.output.is_done()):
            work(self, *inputs)

    def finish(self, state: TrainingState, save: Callable[[Location], None]) -> None:
        """Publishes the history and what `save` writes. Only then do the checkpoints go."""
        world = World.current()
        if world.is_leader and self.keeps_model:
            with self.output.writing() as draft:
                save(draft)
                (draft / "training.json").write_json(state.model_dump(exclude={"loss_scale"}))
            self.checkpoints.clear()
        world.barrier()
