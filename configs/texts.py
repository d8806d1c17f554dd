"""The settings of the two text classifiers: LM-BFF, and `classify`."""

import ast
from typing import Annotated, Literal, Self

import yaml
from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from kshot.configs.schema import MaxLength, Optimization, Settings, TrainingSettings
from kshot.configs.sections import ONE_OR_MANY, Section

Metric = Literal["accuracy", "f1", "matthews", "pearson"]


def parse_words(words: object) -> object:
    """Accepts `{0: bad, 1: good}` as text, and LM-BFF's Python literals, `{0:'bad',1:'good'}`."""
    if isinstance(words, str):
        try:
            words = ast.literal_eval(words)
        except (SyntaxError, ValueError):
            try:
                words = yaml.load(str(words), yaml.BaseLoader)
            except yaml.YAMLError:
                raise ValueError("expected {label: word, label: word}") from None
    return {str(label): word for label, word in words.items()} if isinstance(words, dict) else words


class Columns(Section):
    """Header names, numbers from 0, or -1 for the last. The rest is worked out from the file."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    text: Annotated[list[str], ONE_OR_MANY, Field(max_length=2)] = []
    label: str | None = None
    header: bool | None = None


class Prompt(Section):
    template: str | None
    """None is ordinary fine-tuning, with a new head."""
    words: Annotated[dict[str, str], BeforeValidator(parse_words), Field(min_length=2)]
    bounds: tuple[float, float] | None = None
    """The lowest and highest score, for regression. The two words then stand for them."""
    max_length: MaxLength
    first_limit: PositiveInt | None = None
    other_limit: PositiveInt | None = None

    @model_validator(mode="after")
    def _words_fit(self) -> Self:
        if self.bounds and (len(self.words) != 2 or self.bounds[0] >= self.bounds[1]):
            raise ValueError("regression needs bounds [low, high], and two words in that order")
        if len(set(self.words.values())) < len(self.words):
            raise ValueError("two labels have the same word")
        return self


class Demonstrations(Section):
    mode: Literal["none", "per_class", "in_context"] = "none"
    sets: PositiveInt
    max_length: MaxLength
    context_length: MaxLength = 512
    embedder: str | None = None

    @property
    def length(self) -> int:
        """The most tokens for a query and its demonstrations together."""
        return {"none": 0, "per_class": self.max_length, "in_context": self.context_length}[
            self.mode
        ]


NO_DEMONSTRATIONS = Demonstrations(sets=1, max_length=16)


class Search(Section):
    templates: NonNegativeInt = 0
    generator: str
    template_file: str | None = None
    words: NonNegativeInt = 0
    vocabulary: PositiveInt
    neighbours: PositiveInt | None = None
    mapping_file: str | None = None
    joint: PositiveInt = 10
    ensemble: PositiveInt = 1
    exhaustive: bool = False

    @property
    def is_wanted(self) -> bool:
        return bool(self.templates or self.template_file or self.words or self.mapping_file)


class PromptFinetune(Optimization):
    steps: NonNegativeInt
    batch: PositiveInt
    dev_every: PositiveInt
    frozen_layers: NonNegativeInt | None = None


class PromptSettings(TrainingSettings):
    method: Literal["lmbff"]
    columns: Columns = Columns()
    metric: Metric = "accuracy"
    prompt: Prompt
    demonstrations: Demonstrations
    search: Search
    finetune: PromptFinetune

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        demonstrates = self.demonstrations.mode != "none"
        problems = {
            "metric=pearson and prompt.bounds go together": (self.metric == "pearson")
            != bool(self.prompt.bounds),
            "metric=f1 needs two labels": self.metric == "f1" and len(self.prompt.words) != 2,
            "demonstrations and searches need prompt.template": not self.prompt.template
            and (demonstrates or self.search.is_wanted),
            "a search needs train, and dev to rank on": self.search.is_wanted
            and not (self.train and self.dev),
            "a search ranks by fine-tuning, so it needs finetune.steps": self.search.is_wanted
            and not self.finetune.steps,
            "demonstrations need a length of at least prompt.max_length": demonstrates
            and self.demonstrations.length < self.prompt.max_length,
            "search.ensemble needs a search": self.search.ensemble > 1
            and not self.search.is_wanted,
            "set train, or finetune.steps=0 with no demonstrations": not self.train
            and (self.finetune.steps > 0 or demonstrates),
        }
        for problem in filter(problems.get, problems):
            raise ValueError(problem)
        return self


class ClassifySettings(Settings):
    method: Literal["classify"]
    train: str
    embedder: str
    columns: Columns = Columns()
