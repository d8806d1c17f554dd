"""Scoring candidate pairs against a set of relations."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

import torch
from torch import Tensor

from kshot.data_pipeline.entity_types import plain_type
from kshot.data_pipeline.extraction.candidates import Candidate
from kshot.data_pipeline.records import Example, Fact, Relation
from kshot.trainer.extraction.decision import decide
from kshot.trainer.extraction.relation_set import RelationSet
from kshot.trainer.relations.vectors import similarity

_PAIRS_AT_ONCE = 2048


def find_facts(
    sentences: Iterable[list[Candidate]],
    embed: Callable[[Sequence[Example]], Tensor],
    known: RelationSet,
    threshold: float,
) -> Iterator[Fact]:
    """Each sentence's pairs are followed by their reverses, as `candidates` gives them."""
    relations, prototypes = known.relations, known.prototypes
    is_symmetric = torch.tensor([relation.symmetric for relation in relations])

    @cache
    def allowed(head: str, tail: str) -> tuple[bool, ...]:
        return tuple(
            _takes(r, head, tail) or (r.symmetric and _takes(r, tail, head)) for r in relations
        )

    for pairs, examples in _portions(sentences):
        fits = torch.tensor([allowed(pair.head.type, pair.tail.type) for pair in pairs])
        needed = fits.any(1).nonzero()[:, 0].tolist()
        if not needed:
            continue
        scores = torch.full(fits.shape, -1.0)
        scores[needed] = similarity(embed([examples[row] for row in needed]), prototypes)
        reverse = torch.arange(len(pairs)) ^ 1
        scores = scores.masked_fill(~fits, -torch.inf)
        scores = torch.where(is_symmetric, scores.maximum(scores[reverse]), scores)
        for row, column in decide(scores, reverse, threshold).nonzero().tolist():
            yield _fact(
                pairs[row], relations[column], float(scores[row, column]), examples[row].text
            )


def _portions(
    sentences: Iterable[list[Candidate]],
) -> Iterator[tuple[list[Candidate], list[Example]]]:
    pairs: list[Candidate] = []
    examples: list[Example] = []
    for sentence in sentences:
        text = sentence[0].document.text[slice(*sentence[0].sentence)]
        pairs += sentence
        examples += [pair.example(text) for pair in sentence]
        if len(pairs) >= _PAIRS_AT_ONCE:
            yield pairs, examples
            pairs, examples = [], []
    if pairs:
        yield pairs, examples


def _takes(relation: Relation, head: str, tail: str) -> bool:
    """A mention with no type fits any."""
    return all(
        not kind or not types or plain_type(kind) in map(plain_type, types)
        for kind, types in ((head, relation.head_types), (tail, relation.tail_types))
    )


def _fact(pair: Candidate, relation: Relation, score: float, evidence: str) -> Fact:
    document, sentence, head, tail = pair
    return Fact(
        head=document.text[head.start : head.end],
        relation=relation.label,
        tail=document.text[tail.start : tail.end],
        score=round(score, 4),
        evidence=evidence,
        document=document.id,
        head_span=(head.start, head.end),
        tail_span=(tail.start, tail.end),
        evidence_span=sentence,
        head_id=head.id or None,
        tail_id=tail.id or None,
    )
