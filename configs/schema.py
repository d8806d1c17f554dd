"""Every setting and its range. A method's own numbers have no default here: recipes hold them."""

from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

Precision = Literal["auto", "fp32", "bf16", "fp16"]
Share = Annotated[float, Field(ge=0, le=1)]
Way = Annotated[int, Field(ge=2)]
MaxLength = Annotated[int, Field(ge=16)]
_ONE_OR_MANY = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, str_min_length=1)


class Corpus(Section):
    """Raw text, the knowledge graph to align it with, and what to keep of the result."""

    documents: str | None = None
    triples: str | None = None
    entities: str | None = None
    language: str = "en"
    max_per_pair: PositiveInt = 16
    max_per_relation: PositiveInt = 100_000
    exclude_relations: Annotated[list[str], _ONE_OR_MANY] = []
    exclude_evaluation: bool = True
    shard_size: PositiveInt = 50_000

    @model_validator(mode="after")
    def _all_files_or_none(self) -> Self:
        missing = [key for key in ("documents", "triples", "entities") if not getattr(self, key)]
        if 0 < len(missing) < 3:
            raise ValueError(f"also set {' and '.join(f'corpus.{key}' for key in missing)}")
        return self


class Optimization(Section):
    """AdamW, with a linear warm-up and a linear decay."""

    lr: PositiveFloat
    warmup: Share
    weight_decay: NonNegativeFloat
    clip: PositiveFloat | None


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
    episodes: PositiveInt
    way: Way
    shot: PositiveInt
    queries: PositiveInt
    max_length: MaxLength
    prompt_dropout: Share
    vector_dropout: Annotated[float, Field(ge=0, lt=1)]
    dev_every: PositiveInt


class Evaluate(Section):
    """Every way is scored with every shot. The first of each is the headline, and `dev`'s task."""

    way: Annotated[list[Way], _ONE_OR_MANY, Field(min_length=1)] = [5, 10]
    shot: Annotated[list[PositiveInt], _ONE_OR_MANY, Field(min_length=1)] = [1, 5]
    queries: PositiveInt = 1
    episodes: Annotated[int, Field(ge=2, le=1_000_000)] = 10_000
    baseline: bool = False


class Checkpoint(Section):
    every: PositiveInt = 500


class Settings(Section):
    output: str
    model: str
    seed: NonNegativeInt = 0
    overwrite: bool = False

    address: str | None = None
    workers: PositiveInt = 1
    zero: Annotated[int, Field(ge=0, le=3)] | None = None
    offload: bool = False
    precision: Precision = "auto"
    chunk_tokens: PositiveInt | None = None
    checkpoint: Checkpoint = Checkpoint()

    corpus: Corpus = Corpus()
    descriptions: str | None = None
    train: str | None = None
    dev: str | None = None
    test: str | None = None

    pretrain: Pretrain
    finetune: Finetune
    evaluate: Evaluate = Evaluate()

    @model_validator(mode="after")
    def _offload_has_partitions(self) -> Self:
        if self.offload and self.zero == 0:
            raise ValueError("offload=true needs zero=1, 2 or 3")
        return self
