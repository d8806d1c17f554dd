"""The relation pipeline's four stages."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kshot.configs.schema import Settings
from kshot.console import note
from kshot.data_pipeline.corpus.alignment import Aligner, sentence_keys
from kshot.data_pipeline.corpus.graph import Graph
from kshot.data_pipeline.corpus.shards import Shards
from kshot.data_pipeline.outputs import Fingerprint
from kshot.data_pipeline.readers.graph import read_entities, read_triples
from kshot.data_pipeline.records import Example
from kshot.data_pipeline.relations.encoding import RelationEncoding
from kshot.data_pipeline.relations.episodes import Task
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import Source, load_tokenizer, resolve_model
from kshot.execution import Executor
from kshot.stage import METRICS, ModelStage, Stage, TrainingStage
from kshot.trainer.progress import OnProgress


@dataclass(frozen=True)
class Labelled:
    """The small inputs, read and checked before any long work."""

    descriptions: dict[str, str]
    train: list[Example]
    dev: list[Example]
    test: list[Example]
    test_tasks: list[Task]

    @property
    def evaluation_relations(self) -> set[str]:
        return {example.relation for example in self.dev + self.test if example.relation}


class RelationStage(Stage):
    def __init__(
        self, settings: Settings, executor: Executor, previous: Stage | None, labelled: Labelled
    ) -> None:
        super().__init__(settings, executor, previous)
        self.labelled = labelled


class Prepare(RelationStage):
    name, folder_name, doing = "prepare", "shards", "aligning the documents with the graph"

    def fingerprint(self) -> Fingerprint:
        files = ["corpus.documents", "corpus.triples", "corpus.entities"]
        if self.settings.corpus.exclude_evaluation:
            files += ["dev", "test"]
        tokenizer = {"tokenizer": self._encoding.checksum}
        return self._values("seed", "corpus") | self._checksums(*files) | tokenizer

    def run(self, on_progress: OnProgress) -> None:
        corpus, labelled = self.settings.corpus, self.labelled
        excluded, held_out = set(corpus.exclude_relations), []
        if corpus.exclude_evaluation:
            excluded |= labelled.evaluation_relations
            held_out = [example.text for example in labelled.dev + labelled.test]
        entities = read_entities(Location.of(str(corpus.entities)))
        graph = Graph.build(entities, read_triples(Location.of(str(corpus.triples))), excluded)
        aligner = Aligner(graph, sentence_keys(held_out), corpus.language, self.settings.seed)
        self.executor.connect()

        from kshot.cluster.prepare import write_shards

        documents = Location.of(str(corpus.documents))
        with self.output.writing() as draft:
            manifest = write_shards(draft, documents, aligner, self._encoding, corpus, on_progress)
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


class Pretrain(RelationStage, TrainingStage):
    name, folder_name, doing = "pretrain", "encoder", "contrasting pairs and filling masks"

    def fingerprint(self) -> Fingerprint:
        settings = self._values("seed", "precision", "pretrain")
        return settings | self._checksums("descriptions") | self._upstream()

    def run(self, on_progress: OnProgress) -> None:
        from kshot.trainer.relations.training import pretrain

        shards = self.root / Prepare.folder_name
        self._train(on_progress, pretrain, self.labelled.descriptions, shards)


class Finetune(RelationStage, TrainingStage):
    name, folder_name, doing = "finetune", "model", "training on episodes"

    def fingerprint(self) -> Fingerprint:
        keys = ["seed", "precision", "finetune"]
        if self.settings.dev:
            keys += ["evaluate.way", "evaluate.shot", "evaluate.queries", "evaluate.episodes"]
        files = self._checksums("descriptions", "train", "dev")
        return self._values(*keys) | files | self._upstream()

    def run(self, on_progress: OnProgress) -> None:
        from kshot.trainer.relations.training import finetune

        labelled = self.labelled
        self._train(on_progress, finetune, labelled.descriptions, labelled.train, labelled.dev)


class Score(RelationStage, ModelStage):
    name, folder_name, doing = "score", "scores", "drawing episodes from the test file"

    def fingerprint(self) -> Fingerprint:
        settings = self._values("seed", "precision", "evaluate", "finetune.max_length")
        return settings | self._checksums("descriptions", "test") | self._upstream()

    def run(self, on_progress: OnProgress) -> None:
        if not self.executor.is_leader:
            return
        scores = {"test": self._score(self.source, on_progress)}
        if self.settings.evaluate.baseline:
            scores["baseline"] = self._score(resolve_model(self.settings.model), on_progress)
        with self.output.writing() as draft:
            (draft / METRICS).write_json(scores)

    def metrics(self) -> dict[str, Any]:
        return dict((self.folder / METRICS).read_json())

    def _score(self, source: Source, on_progress: OnProgress) -> dict[str, Any]:
        from kshot.trainer.relations.model import RelationModel

        settings, labelled = self.settings, self.labelled
        model = RelationModel.load(
            source,
            labelled.descriptions,
            max_length=settings.finetune.max_length,
        )
        return model.evaluate(
            labelled.test,
            labelled.test_tasks,
            episodes=settings.evaluate.episodes,
            seed=settings.seed,
            precision=settings.precision,
            on_progress=on_progress,
        )
