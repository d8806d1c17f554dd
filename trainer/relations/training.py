"""The two training stages, as each worker runs them."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch

from kshot.configs.errors import InputError
from kshot.configs.relations import Finetune, Pretrain, RelationSettings, WideEpisodes
from kshot.data_pipeline.batches import Batch
from kshot.data_pipeline.corpus.shards import Shards
from kshot.data_pipeline.records import Example, Wording
from kshot.data_pipeline.relations.encoding import ALIKE_MARKERS, MARKERS
from kshot.data_pipeline.relations.episodes import EpisodeBatches, ExamplePool, Task
from kshot.data_pipeline.relations.pairs import PairBatches
from kshot.data_pipeline.relations.wide import WideBatches, inverse_relations
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import Source
from kshot.trainer.job import Job
from kshot.trainer.loop import train
from kshot.trainer.objective import Forward, Objective, Validation
from kshot.trainer.progress import OnProgress
from kshot.trainer.relations.losses import contrastive_loss, episode_loss, wide_loss
from kshot.trainer.relations.model import RelationModel
from kshot.trainer.relations.scoring import play_episodes
from kshot.trainer.world import World

_MOST_FROM_SHARDS = 200_000


def pretrain(
    job: Job[RelationSettings],
    source: Source,
    descriptions: Mapping[str, Wording],
    shards_folder: Location,
    on_progress: OnProgress,
) -> None:
    settings, seed = job.settings.pretrain, job.settings.seed
    model = _load(job.settings, settings, source, descriptions)
    shards = Shards.open(shards_folder)
    if shards.manifest.tokenizer.checksum != model.encoding.checksum:
        raise InputError(
            f"{shards_folder} holds the tokens of {shards.manifest.tokenizer.name}, "
            f"and {source} has another tokenizer; prepare the corpus again"
        )
    model.card.descriptions = shards.descriptions | model.card.descriptions
    whole_epochs = math.ceil(settings.epochs * shards.manifest.examples / (2 * settings.pairs))
    objective = Objective(
        name="pretrain",
        steps=whole_epochs if settings.steps is None else settings.steps,
        optimization=settings,
        batch=PairBatches(shards, model.encoding, model.card.descriptions, settings, seed),
        loss=partial(contrastive_loss, temperature=settings.temperature),
    )
    if objective.steps:
        model.card.pretrained_on = sorted({*model.card.pretrained_on, *shards.manifest.relations})
    _train_and_save(model, objective, job, on_progress)


def finetune(
    job: Job[RelationSettings],
    source: Source,
    descriptions: Mapping[str, Wording],
    training: Sequence[Example] | Location,
    dev: Sequence[Example],
    on_progress: OnProgress,
) -> None:
    """`training` is labelled pairs, unrelated ones included, or a folder of shards."""
    settings, seed = job.settings.finetune, job.settings.seed
    model = _load(job.settings, settings, source, descriptions)
    sampled = 1.0
    if isinstance(training, Location):
        shards = Shards.open(training)
        model.card.descriptions = shards.descriptions | model.card.descriptions
        training = shards.sample(_MOST_FROM_SHARDS)
        sampled = len(training) / shards.manifest.examples
    examples = [example for example in training if example.relation]
    if settings.steps:
        if shortfall := Task.of_training(settings).shortfall(examples):
            raise InputError(f"training: {shortfall}")
        model.card.method = job.settings.method
        model.card.threshold = settings.threshold if isinstance(settings, WideEpisodes) else None
    pool = model.pool(examples)
    batch: Callable[[int, int, int], Batch]
    if isinstance(settings, WideEpisodes):
        unrelated = [example for example in training if not example.relation]
        batch = WideBatches(pool, unrelated, settings, seed)
        is_inverse = torch.from_numpy(inverse_relations(pool, sampled))
        loss = partial(wide_loss, settings=settings, is_inverse=is_inverse)
    else:
        batch = EpisodeBatches(pool, settings, seed)
        loss = partial(
            episode_loss, task=Task.of_training(settings), dropout=settings.vector_dropout
        )
    validation = _validation(model.pool(dev), job.settings) if dev else None
    objective = Objective("finetune", settings.steps, settings, batch, loss, validation)
    if objective.steps:
        relations = {example.relation for example in examples if example.relation}
        model.card.finetuned_on = sorted({*model.card.finetuned_on, *relations})
    _train_and_save(model, objective, job, on_progress)


def _load(
    settings: RelationSettings,
    stage: Pretrain | Finetune,
    source: Source,
    descriptions: Mapping[str, Wording],
) -> RelationModel:
    """A model that takes no steps keeps its own markers."""
    markers = MARKERS if settings.method == "lpd" else ALIKE_MARKERS
    return RelationModel.load(
        source,
        descriptions,
        max_length=stage.max_length,
        markers=None if stage.steps == 0 else markers,
        language_head=isinstance(stage, Pretrain),
        seed=settings.seed,
    )


def _validation(dev: ExamplePool, settings: RelationSettings) -> Validation:
    task = Task.all_of(settings.evaluate)[0]

    def accuracy(forward: Forward) -> float:
        episodes, world = settings.evaluate.episodes, World.current()
        outcomes, _ = play_episodes(forward, dev, [task], episodes, settings.seed, world)
        return outcomes[task].score().accuracy

    return Validation(accuracy, settings.finetune.dev_every)


def _train_and_save(
    model: RelationModel, objective: Objective, job: Job[RelationSettings], on_progress: OnProgress
) -> None:
    weights, state = train(model.network, objective, job, on_progress)
    job.finish(state, lambda folder: model.save(folder, weights))
