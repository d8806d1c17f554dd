"""The settings of `kshot tune`: which keys to vary, and how."""

import re
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from kshot.configs.sections import ONE_OR_MANY, Section

SPLIT = "{split}"
"""In the paths of `train`, `dev` and `test`, this stands for each of `tune.splits`."""

Point = dict[str, Any]
"""A value for each searched key."""


class Range(NamedTuple):
    low: float
    high: float
    log: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        expected = f"expected [a,b,c], low..high or log:low..high, got '{text}'"
        if not (match := re.fullmatch(r"(log:)?\s*(\S+?)\s*\.\.\s*(\S+)", text)):
            raise ValueError(expected)
        parsed = cls(float(match[2]), float(match[3]), bool(match[1]))
        if not parsed.low < parsed.high or (parsed.log and parsed.low <= 0):
            raise ValueError(f"'{text}' needs low below high, and above 0 on a log scale")
        return parsed


Space = dict[str, list[Any] | Range]
"""For each key its choices, or a range, whose ends are `int`s if the key takes whole numbers."""


class Tune(Section):
    space: dict[str, Annotated[list[Any], Field(min_length=1)] | str] = {}
    search: Literal["auto", "grid", "random", "optuna"] = "auto"
    trials: PositiveInt = 20
    asha: bool = True
    minutes: PositiveFloat | None = None
    per_gpu: PositiveInt = 1
    per_node: PositiveInt = 2
    splits: Annotated[list[NonNegativeInt], ONE_OR_MANY] = []

    @property
    def has_ranges(self) -> bool:
        return any(isinstance(values, str) for values in self.space.values())

    @property
    def algorithm(self) -> str:
        automatic = "optuna" if self.has_ranges else "grid"
        return automatic if self.search == "auto" else self.search

    @model_validator(mode="after")
    def _space_suits_the_search(self) -> Self:
        for values in self.space.values():
            if isinstance(values, str):
                Range.parse(values)
        if self.search == "grid" and self.has_ranges:
            raise ValueError("a grid takes lists of choices, not ranges")
        return self
