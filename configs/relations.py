"""The settings of the relation pipeline."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from kshot.configs.schema import MaxLength, Optimization, Share, TrainingSettings
from kshot.configs.sections import ONE_OR_MANY, Section

Method = Literal["lpd", "relations"]
Way = Annotated[int, Field(ge=2)]


class Corpus(Section):
    """Raw text and the knowledge graph to align it with, or else examples; and what to keep."""

    documents: str | None = None
    text: str | None = None
    examples: str | None = None
    triples: str | None = None
    entities: str | None = None
    language: str = "en"
    max_broken: Share = 0.01
    max_per_pair: PositiveInt = 16
    max_per_relation: PositiveInt = 100_000
    exclude_relations: Annotated[list[str], ONE_OR_MANY] = []
    exclude_evaluation: bool = True
    shard_size: PositiveInt = 50_000

    @model_validator(mode="after")
    def _all_files_or_none(self) -> Self:
        missing = [key for key in ("documents", "triples") if not getattr(self, key)]
        if self.examples and len(missing) < 2:
            raise ValueError("set corpus.examples or corpus.documents, not both")
        if len(missing) == 1 or (missing and self.entities):
            raise ValueError(f"also set {' and '.join(f'corpus.{key}' for key in missing)}")
        return self


class Pretrain(Optimization):
    steps: NonNegativeInt | None
    epochs: PositiveFloat
    pairs: Annotated[int, Field(ge=2)]
    max_length: MaxLength
    temperature: PositiveFloat
    prompt_dropout: Share
    blank_rate: Share
    mask_rate: Share


class Finetune(Optimization):
    steps: NonNegativeInt
    way: Way
    max_length: MaxLength
    prompt_dropout: Share
    dev_every: PositiveInt


class Episodes(Finetune):
    episodes: PositiveInt
    shot: PositiveInt
    queries: PositiveInt
    vector_dropout: Annotated[float, Field(ge=0, lt=1)]

    @property
    def sentences(self) -> int:
        """In one step."""
        return self.episodes * self.way * (self.shot + self.queries)


class WideEpisodes(Finetune):
    negatives: NonNegativeInt
    temperature: PositiveFloat
    threshold: Share
    description_dropout: Share
    phrase_weight: NonNegativeFloat

    @property
    def sentences(self) -> int:
        """In one step, at least."""
        return 4 * self.way


class Evaluate(Section):
    """Every way is scored with every shot. The first of each is the headline, and `dev`'s task."""

    way: Annotated[list[Way], ONE_OR_MANY, Field(min_length=1)] = [5, 10]
    shot: Annotated[list[PositiveInt], ONE_OR_MANY, Field(min_length=1)] = [1, 5]
    queries: PositiveInt = 1
    episodes: Annotated[int, Field(ge=2, le=1_000_000)] = 10_000


class RelationSettings(TrainingSettings):
    method: Method
    corpus: Corpus = Corpus()
    descriptions: str | None = None
    support: str | None = None
    pretrain: Pretrain
    finetune: Episodes | WideEpisodes
    evaluate: Evaluate = Evaluate()


class LpdSettings(RelationSettings):
    finetune: Episodes


class WideSettings(RelationSettings):
    finetune: WideEpisodes
