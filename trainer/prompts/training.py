"""Prompt fine-tuning, as each worker runs it."""

from collections.abc import Sequence
from typing import Any

from kshot.configs.texts import PromptSettings
from kshot.data_pipeline.records import Text
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import Source
from kshot.trainer.architectures import architecture_of
from kshot.trainer.cards import PromptCard
from kshot.trainer.engine import Tensors
from kshot.trainer.job import Job
from kshot.trainer.loop import train
from kshot.trainer.metrics import Predictions, evaluate_texts
from kshot.trainer.objective import Forward, Objective, Validation
from kshot.trainer.progress import OnProgress
from kshot.trainer.prompts.heads import classification_loss, regression_loss
from kshot.trainer.prompts.model import PromptModel, member_folder
from kshot.trainer.world import World


def finetune(
    job: Job[PromptSettings],
    source: Source,
    card: PromptCard,
    examples: Sequence[Text],
    dev: Sequence[Text],
    members: Sequence[Location],
    on_progress: OnProgress,
) -> None:
    """`members` are finished models that will vote with this one."""
    settings, seed = job.settings.finetune, job.settings.seed
    model = PromptModel.start(source, card, examples, job.settings.precision, seed)
    frozen = _freeze(model.network, settings.frozen_layers)
    objective = Objective(
        name="finetune",
        steps=settings.steps,
        optimization=settings,
        batch=model.inputs.batches(settings.batch, seed),
        loss=regression_loss if card.bounds else classification_loss,
        validation=_validation(model, dev, settings.dev_every) if dev else None,
        head=model.head,
    )
    weights, state = train(model.network, objective, job, on_progress)

    def save(folder: Location) -> None:
        model.card = card.model_copy(update={"members": len(members)})
        model.save(folder, frozen | weights)
        for number, member in enumerate(members, start=1):
            member.copy_to(member_folder(folder, number))

    job.finish(state, save)


def _freeze(network: Any, layers: int | None) -> Tensors:
    """Freezes the embeddings and the lowest layers. Returns them, as the engine will not."""
    if layers is not None:
        architecture_of(network).freeze(layers)
    return {
        name: p.detach().clone() for name, p in network.named_parameters() if not p.requires_grad
    }


def _validation(model: PromptModel, dev: Sequence[Text], every: int) -> Validation:
    sequences = model.inputs.for_scoring(dev)

    def score(forward: Forward) -> float:
        probabilities = model.log_probabilities(forward, sequences, World.current()).exp().numpy()
        scores = evaluate_texts(model.card, dev, Predictions(probabilities)).scores
        return float(scores[model.card.metric])

    return Validation(score, every)
