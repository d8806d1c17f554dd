"""The relation pipeline's stages, up to its scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kshot.configs.relations import RelationSettings
from kshot.console import note
from kshot.data_pipeline.corpus.shards import Shards
from kshot.data_pipeline.outputs import Fingerprint
from kshot.data_pipeline.records import Example, Wording
from kshot.data_pipeline.relations.encoding import RelationEncoding
from kshot.data_pipeline.relations.episodes import Task
from kshot.data_pipeline.tokenization import Source, load_tokenizer, resolve_model
from kshot.relations.labelled import descriptions_in
from kshot.stage import AnyStage, ScoreStage, Stage, TrainingStage
from kshot.trainer.diagnosis import Evaluation
from kshot.trainer.progress import OnProgress


@dataclass(frozen=True)
class Labelled:
    descriptions: dict[str, Wording]
    train: list[Example]
    """With its unrelated pairs, for a method that learns from them."""
    dev: list[Example]
    test: list[Example]
    test_tasks: list[Task]

    @property
    def evaluation_relations(self) -> set[str]:
        return {example.relation for example in self.dev + self.test if example.relation}


class Prepare(Stage[RelationSettings, Labelled]):
    name, folder_name, doing = "prepare", "shards", "aligning the documents with the graph"
    needs_ray = True

    def fingerprint(self) -> Fingerprint:
        files = ["corpus.documents", "corpus.triples", "corpus.entities", "corpus.examples"]
        if self.settings.corpus.exclude_evaluation:
            files += ["dev", "test"]
        tokenizer = {"tokenizer": self._encoding.checksum}
        return self._values("seed", "corpus") | self._checksums(*files) | tokenizer

    def run(self, on_progress: OnProgress) -> None:
        corpus, seed = self.settings.corpus, self.settings.seed
        evaluation = self.data.dev + self.data.test if corpus.exclude_evaluation else []
        self.executor.connect()

        from kshot.relations.preparation import prepare_shards

        with self.output.writing() as draft:
            manifest = prepare_shards(draft, corpus, evaluation, self._encoding, seed, on_progress)
        drops = ", ".join(f"{reason} {n:,}" for reason, n in manifest.drops.items() if n)
        note(
            f"  {manifest.examples:,} examples of {len(manifest.relations)} relations, "
            f"from {manifest.counts['pairs']:,} pairs; dropped: {drops or 'none'}"
        )

    def metrics(self) -> dict[str, Any]:
        manifest = Shards.open(self.folder).manifest
        return {self.name: manifest.model_dump(include={"examples", "drops", "excluded_relations"})}

    @cached_property
    def _encoding(self) -> RelationEncoding:
        tokenizer = load_tokenizer(resolve_model(self.settings.model))
        return RelationEncoding(tokenizer, self.settings.pretrain.max_length)


class Pretrain(TrainingStage[RelationSettings, Labelled]):
    name, folder_name, doing = "pretrain", "encoder", "contrasting pairs and filling masks"

    @property
    def rows(self) -> int:
        return self.settings.pretrain.pairs

    def fingerprint(self) -> Fingerprint:
        settings = self._values("seed", "precision", "method", "pretrain")
        return settings | self._checksums("descriptions") | self._upstream()

    def run(self, on_progress: OnProgress) -> None:
        from kshot.trainer.relations.training import pretrain

        shards = self.previous.folder if self.previous else self.root / Prepare.folder_name
        # Not the descriptions inside labelled files, which this fingerprint does not cover.
        self._train(on_progress, pretrain, descriptions_in(self.settings.descriptions), shards)


class Finetune(TrainingStage[RelationSettings, Labelled]):
    name, folder_name, doing = "finetune", "model", "training on episodes"

    @property
    def rows(self) -> int:
        return self.settings.finetune.sentences

    def fingerprint(self) -> Fingerprint:
        values, evaluate = self._values("seed", "precision", "finetune"), self.settings.evaluate
        if self.settings.dev:
            values["evaluate"] = [*Task.all_of(evaluate)[0], evaluate.episodes]
        return values | self._checksums("descriptions", "train", "dev") | self._upstream()

    def run(self, on_progress: OnProgress) -> None:
        from kshot.trainer.relations.training import finetune

        labelled = self.data
        training = self.shards.folder if self.shards else labelled.train
        self._train(on_progress, finetune, labelled.descriptions, training, labelled.dev)

    @property
    def shards(self) -> AnyStage | None:
        """The stage that its episodes come from, when there is no `train`."""
        stage = self.previous if self.settings.finetune.steps and not self.settings.train else None
        while stage and not isinstance(stage, Prepare):
            stage = stage.previous
        return stage


class Score(ScoreStage[RelationSettings, Labelled]):
    def fingerprint(self) -> Fingerprint:
        settings = self._values("seed", "precision", "baseline", "evaluate", "finetune.max_length")
        return settings | self._checksums("descriptions", "test") | self._upstream()

    def evaluate(self, on_progress: OnProgress) -> dict[str, Evaluation]:
        others = {"train": self.data.train, "dev": self.data.dev}
        evaluations = {
            "test": self._evaluate(self.source, on_progress).with_overlap(self.data.test, others)
        }
        was_trained = self.previous and self.previous.makes_model
        if self.settings.baseline and was_trained:
            evaluations["baseline"] = self._evaluate(
                resolve_model(self.settings.model), on_progress
            )
        return evaluations

    def report(self) -> dict[str, Any]:
        relations = dict.fromkeys(str(example.relation) for example in self.data.test)
        wordings = {r: self.data.descriptions.get(r, Wording()) for r in relations}
        described = {r: each.description or each.name for r, each in wordings.items()}
        return super().report() | {"descriptions": described}

    def _evaluate(self, source: Source, on_progress: OnProgress) -> Evaluation:
        from kshot.trainer.relations.model import RelationModel

        settings, data = self.settings, self.data
        model = RelationModel.load(
            source, data.descriptions, max_length=settings.finetune.max_length
        )
        return model.evaluate(
            data.test,
            data.test_tasks,
            episodes=settings.evaluate.episodes,
            seed=settings.seed,
            precision=settings.precision,
            on_progress=on_progress,
        )
