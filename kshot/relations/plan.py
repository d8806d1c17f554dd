"""Which stages a command runs, and the checks that would otherwise fail only hours in."""

from kshot.configs.errors import InputError
from kshot.configs.relations import RelationSettings
from kshot.data_pipeline.corpus.shards import Shards
from kshot.data_pipeline.readers.support import read_relations
from kshot.data_pipeline.relations.episodes import Task
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import resolve_model
from kshot.execution import Executor
from kshot.relations.labelled import (
    descriptions_in,
    in_all_directions,
    note_too_small,
    note_undescribed,
    possible_tasks,
    related_examples,
)
from kshot.relations.stages import Finetune, Labelled, Prepare, Pretrain, Score
from kshot.relations.teaching import Teach
from kshot.stage import AnyStage
from kshot.trainer.cards import relation_card

_MISSING = {
    None: "nothing to run: set train, test, or corpus.documents and .triples",
    "prepare": "set corpus.documents and corpus.triples, or corpus.examples",
    "pretrain": "set corpus.documents and .triples, or run `kshot prepare` first",
    "finetune": "set train to a file of labelled examples; `relations` also takes the corpus keys",
}


def plan_stages(settings: RelationSettings, goal: str | None, executor: Executor) -> list[AnyStage]:
    """With a goal, an earlier stage that lacks inputs is taken from `output`, if it is there."""
    labelled = _read_labelled(settings)
    stages: list[AnyStage] = []

    def consider(kind: type[AnyStage], has_inputs: bool) -> bool:
        stage = kind(settings, labelled, executor, stages[-1] if stages else None)
        if is_planned := has_inputs or (goal not in (None, kind.name) and stage.adopt()):
            stages.append(stage)
        return is_planned

    has_corpus = bool(settings.corpus.documents or settings.corpus.examples)
    pretrains = goal == "pretrain" or (goal != "prepare" and settings.pretrain.steps != 0)
    has_shards = (has_corpus or pretrains) and consider(Prepare, has_corpus)
    has_encoder = pretrains and consider(Pretrain, has_shards if goal == "pretrain" else has_corpus)
    if has_encoder and not has_corpus:
        _refuse_leak(stages[0] if goal == "pretrain" else stages[-1], labelled, settings)
    if goal in (None, "finetune"):
        from_shards = has_shards and has_corpus and settings.method == "relations"
        consider(Finetune, bool(settings.train) or from_shards or settings.finetune.steps == 0)
        finetuned = stages[-1] if stages and isinstance(stages[-1], Finetune) else None
        if settings.test:
            consider(Score, True)
        if settings.support:
            if not finetuned:
                raise InputError("support is saved with a fine-tuned model; also set train")
            stages.append(Teach(settings, labelled, executor, finetuned))

    names = [stage.name for stage in stages]
    if not names or goal not in (None, *names):
        raise InputError(_MISSING[goal])
    _check_training(settings, stages, labelled)
    return stages


def _read_labelled(settings: RelationSettings) -> Labelled:
    files = settings.train, settings.dev, settings.test
    read = in_all_directions if settings.method == "relations" else related_examples
    train = read(settings.train) if settings.train else []
    dev, test = (related_examples(file) if file else [] for file in files[1:])
    descriptions = descriptions_in(settings.descriptions, *reversed(files))  # train wins
    if settings.support:
        read_relations(Location.of(settings.support), descriptions)
    for file, examples in zip(files, (train, dev, test), strict=True):
        note_undescribed(examples, descriptions, file or "")
    if settings.dev:
        possible_tasks(Task.all_of(settings.evaluate)[:1], dev, settings.dev)
        if set(dev) == set(test):
            raise InputError("dev and test are the same examples, and test must choose nothing")
    tasks = (
        possible_tasks(Task.all_of(settings.evaluate), test, settings.test) if settings.test else []
    )
    return Labelled(descriptions, train, dev, test, tasks)


def _refuse_leak(adopted: AnyStage, labelled: Labelled, settings: RelationSettings) -> None:
    """An earlier command may not have known of dev and test."""
    folder = adopted.folder
    seen = (
        relation_card(folder).pretrained_on
        if adopted.makes_model
        else Shards.open(folder).manifest.relations
    )
    leaked = sorted(labelled.evaluation_relations.intersection(seen))
    if leaked and settings.corpus.exclude_evaluation:
        raise InputError(
            f"{folder} holds the evaluation relations {', '.join(leaked)}; "
            "prepare and pre-train with dev and test set, or add corpus.exclude_evaluation=false"
        )


def _check_training(settings: RelationSettings, stages: list[AnyStage], labelled: Labelled) -> None:
    from kshot.trainer.pretrained import check_model

    pretrain, finetune = settings.pretrain, settings.finetune
    for stage in stages:
        if isinstance(stage, Pretrain):
            check_model(resolve_model(settings.model), pretrain.max_length)
            stage.check_workers("pretrain.pairs")
        if isinstance(stage, Finetune):
            check_model(resolve_model(settings.model), finetune.max_length)
            stage.check_workers("finetune.way")
            task, related = Task.of_training(finetune), [e for e in labelled.train if e.relation]
            if finetune.steps and not stage.shards and (shortfall := task.shortfall(related)):
                advice = "; lower finetune.way, .shot or .queries" * (settings.method == "lpd")
                raise InputError(f"train: {shortfall}{advice}")
            note_too_small(task, related, str(settings.train))
