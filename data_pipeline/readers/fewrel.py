"""FewRel's three layouts: labelled examples, relation descriptions and leaderboard episodes."""

from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, Field, TypeAdapter, ValidationError, model_validator

from kshot.configs.errors import InputError, first_problem
from kshot.data_pipeline.records import Example, Question, Span
from kshot.data_pipeline.storage import Location

T = TypeVar("T")
_NotEmpty = Annotated[list[T], Field(min_length=1)]
_Mentions = tuple[Any, Any, _NotEmpty[_NotEmpty[int]]]  # name, id, each mention's token indices
_NO_DESCRIPTION = "No description defined"


class _Sentence(BaseModel):
    tokens: list[str]
    h: _Mentions
    t: _Mentions

    @model_validator(mode="after")
    def _mentions_are_words(self) -> Self:
        for name, _, (indices, *_) in (self.h, self.t):
            if min(indices) < 0 or max(indices) >= len(self.tokens):
                raise ValueError(f"'{name}' lies outside the sentence's {len(self.tokens)} tokens")
            if not any(self.tokens[index].strip() for index in indices):
                raise ValueError(f"the tokens of '{name}' are blank")
        return self

    def example(self, relation: str | None) -> Example:
        return Example(" ".join(self.tokens), self._span(self.h), self._span(self.t), relation)

    def _span(self, mentions: _Mentions) -> Span:
        indices = mentions[2][0]  # the first mention, as in FewRel's own baselines
        start = sum(len(token) + 1 for token in self.tokens[: min(indices)])
        return start, start + len(" ".join(self.tokens[min(indices) : max(indices) + 1]))


class _Episode(BaseModel):
    meta_train: _NotEmpty[_NotEmpty[_Sentence]]
    meta_test: _Sentence
    relation: list[str] | None = None

    @model_validator(mode="after")
    def _one_relation_per_class(self) -> Self:
        if self.relation and len(self.relation) != len(self.meta_train):
            raise ValueError("'relation' and 'meta_train' differ in length")
        return self

    def question(self) -> Question:
        supports = [
            [sentence.example(self.relation[way] if self.relation else None) for sentence in shots]
            for way, shots in enumerate(self.meta_train)
        ]
        return Question(supports, self.meta_test.example(None))


def read_examples(file: Location) -> list[Example]:
    by_relation = _read(file, TypeAdapter(dict[str, list[_Sentence]]), "labelled examples")
    return [sentence.example(label) for label, group in by_relation.items() for sentence in group]


def read_questions(file: Location) -> list[Question]:
    episodes = _read(file, TypeAdapter(list[_Episode]), "leaderboard episodes")
    return [episode.question() for episode in episodes]


def read_descriptions(file: Location) -> dict[str, str]:
    """Each relation's description, or its name where it has none."""
    entries = _read(file, TypeAdapter(dict[str, tuple[str, str] | str]), "descriptions")
    descriptions = {}
    for relation, entry in entries.items():
        name, description = ("", entry) if isinstance(entry, str) else entry
        if text := description.replace(_NO_DESCRIPTION, "").strip() or name.strip():
            descriptions[relation] = text
    return descriptions


def _read(file: Location, layout: TypeAdapter[T], content: str) -> T:
    try:
        return layout.validate_python(file.read_json())
    except ValidationError as error:
        problem = first_problem(error)
        raise InputError(f"{file}: not FewRel's layout for {content}: {problem}") from None
