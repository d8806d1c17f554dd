"""The settings that methods share. A method's own numbers have no default: recipes hold them."""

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
MaxLength = Annotated[int, Field(ge=16)]
ONE_OR_MANY = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, str_min_length=1)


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


class TrainingSettings(Settings):
    """What every method has that runs the training loop."""

    address: str | None = None
    workers: PositiveInt = 1
    zero: Annotated[int, Field(ge=0, le=3)] | None = None
    offload: bool = False
    chunk_tokens: PositiveInt | None = None
    checkpoint: Checkpoint = Checkpoint()

    @model_validator(mode="after")
    def _offload_has_partitions(self) -> Self:
        if self.offload and self.zero == 0:
            raise ValueError("offload=true needs zero=1, 2 or 3")
        return self
