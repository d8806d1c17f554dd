"""The settings that methods share. A method's own numbers have no default: recipes hold them."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PlainSerializer,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from kshot.configs.sections import Section
from kshot.configs.tuning import Tune

Precision = Literal["auto", "fp32", "bf16", "fp16"]
Share = Annotated[float, Field(ge=0, le=1)]
MaxLength = Annotated[int, Field(ge=16)]


class Workers(NamedTuple):
    """A run with a range is elastic: it takes as many workers as the cluster has, within it."""

    fewest: int
    most: int

    @classmethod
    def parse(cls, value: object) -> Self:
        ends = value if isinstance(value, list | tuple) else str(value).split("..")
        if len(ends) in (1, 2) and all(str(end).strip().isdecimal() for end in ends):
            fewest, most = int(ends[0]), int(ends[-1])
            if 0 < fewest <= most:
                return cls(fewest, most)
        raise ValueError("expected a number above 0, or a range such as 2..8")

    def __str__(self) -> str:
        return str(self.most) if self.fewest == self.most else f"{self.fewest}..{self.most}"


class Optimization(Section):
    """AdamW, with a linear warm-up and a linear decay."""

    lr: PositiveFloat
    warmup: Share
    weight_decay: NonNegativeFloat
    clip: PositiveFloat | None


class Checkpoint(Section):
    every: PositiveInt = 500


class Settings(Section):
    """What every method has."""

    method: str
    output: str
    model: str
    train: str | None = None
    dev: str | None = None
    test: str | None = None
    baseline: bool = True
    precision: Precision = "auto"
    seed: NonNegativeInt = 0
    overwrite: bool = False
    address: str | None = None
    tune: Tune = Tune()


class TrainingSettings(Settings):
    """What every method has that runs the training loop."""

    workers: Annotated[Workers, BeforeValidator(Workers.parse), PlainSerializer(str)] | None = None
    """None is every GPU, or one worker where there is none."""
    zero: Annotated[int, Field(ge=0, le=3)] | None = None
    offload: bool = False
    threads: PositiveInt | None = None
    compile: bool = False
    chunk_tokens: PositiveInt | None = None
    checkpoint: Checkpoint = Checkpoint()

    @model_validator(mode="after")
    def _engine_keys_agree(self) -> Self:
        if self.offload and self.zero == 0:
            raise ValueError("offload=true needs zero=1, 2 or 3")
        if self.compile and (self.zero == 3 or self.chunk_tokens):
            raise ValueError("compile=true works with neither zero=3 nor chunk_tokens")
        return self
