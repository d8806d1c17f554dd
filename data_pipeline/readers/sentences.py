"""Labelled relations that come as tokens: FewRel, LPD's corpus, TACRED, OpenNRE and DocRED."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import permutations, product
from typing import Annotated, Any, TypeVar

from pydantic import AliasChoices, BaseModel, Field, model_validator

from kshot.data_pipeline.records import Example, Span

T = TypeVar("T")
NotEmpty = Annotated[list[T], Field(min_length=1)]


def from_tokens(tokens: Sequence[str], head: Span, tail: Span, relation: str | None) -> Example:
    """The spans count tokens."""

    def characters(start: int, end: int) -> Span:
        if not 0 <= start < end <= len(tokens):
            raise ValueError(f"tokens {start} to {end} lie outside the sentence's {len(tokens)}")
        if not "".join(tokens[start:end]).strip():
            raise ValueError(f"tokens {start} to {end} are blank")
        first = sum(map(len, tokens[:start])) + start
        return first, first + len(" ".join(tokens[start:end]))

    return Example(" ".join(tokens), characters(*head), characters(*tail), relation)


class _Record(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _in_any_case(cls, fields: Any) -> Any:
        return {k.lower(): v for k, v in fields.items()} if isinstance(fields, dict) else fields


class _Places(_Record):
    pos: NotEmpty[NotEmpty[int]]


class FewRel(_Record):
    """Each entity is a name, an id and its mentions' tokens; in LPD's corpus, as an object."""

    tokens: list[str]
    h: tuple[Any, Any, NotEmpty[NotEmpty[int]]] | _Places
    t: tuple[Any, Any, NotEmpty[NotEmpty[int]]] | _Places

    def example(self, relation: str | None) -> Example:
        """With each entity's first mention, as in FewRel's own baselines."""
        head, tail = ((e.pos if isinstance(e, _Places) else e[2])[0] for e in (self.h, self.t))
        spans = (min(head), max(head) + 1), (min(tail), max(tail) + 1)
        return from_tokens(self.tokens, *spans, relation)


class Tacred(_Record):
    token: list[str]
    relation: str
    subj_start: int
    subj_end: int
    obj_start: int
    obj_end: int

    def examples(self) -> Iterator[Example]:
        """Its ends are inclusive, and its brackets are in the Penn Treebank's spelling."""
        spelled = ("-LRB-", "-RRB-", "-LSB-", "-RSB-", "-LCB-", "-RCB-")
        brackets = dict(zip(spelled, "()[]{}", strict=True))
        tokens = [brackets.get(token, token) for token in self.token]
        head, tail = (self.subj_start, self.subj_end + 1), (self.obj_start, self.obj_end + 1)
        yield from_tokens(tokens, head, tail, self.relation)


class _Mention(_Record):
    pos: Span
    sent_id: int = 0


class OpenNre(_Record):
    """Spans count tokens, or characters where there is a `text` instead."""

    words: list[str] | str = Field(validation_alias=AliasChoices("token", "tokens", "text"))
    h: _Mention
    t: _Mention
    relation: str

    def examples(self) -> Iterator[Example]:
        example = from_tokens(self.words, self.h.pos, self.t.pos, self.relation)
        is_text = isinstance(self.words, str)
        yield (
            Example(str(self.words), self.h.pos, self.t.pos, self.relation) if is_text else example
        )


class _Fact(_Record):
    h: int
    t: int
    r: str


class DocRed(_Record):
    sents: list[list[str]]
    vertexset: list[list[_Mention]]
    labels: list[_Fact]

    def examples(self) -> Iterator[Example]:
        """Every two entities that share a sentence, at their closest mentions, once a relation."""
        relations: dict[tuple[int, int], list[str | None]] = {}
        for fact in self.labels:
            if not 0 <= min(fact.h, fact.t) <= max(fact.h, fact.t) < len(self.vertexset):
                raise ValueError(f"{fact.r} names an entity that is not in vertexSet")
            relations.setdefault((fact.h, fact.t), []).append(fact.r)
        by_sentence: defaultdict[int, dict[int, None]] = defaultdict(dict)
        for entity, mentions in enumerate(self.vertexset):
            for mention in mentions:
                by_sentence[mention.sent_id][entity] = None
        for pair in (p for entities in by_sentence.values() for p in permutations(entities, 2)):
            relations.setdefault((pair[0], pair[1]), [None])
        for (head_entity, tail_entity), labels in relations.items():
            pairs = product(self.vertexset[head_entity], self.vertexset[tail_entity])
            together = [(h, t) for h, t in pairs if h.sent_id == t.sent_id < len(self.sents)]
            if together:
                head, tail = min(together, key=lambda pair: abs(pair[0].pos[0] - pair[1].pos[0]))
                example = from_tokens(self.sents[head.sent_id], head.pos, tail.pos, None)
                yield from (example._replace(relation=label) for label in labels)
