"""Pairs that look like an example of a relation, and are not."""

import re
from itertools import accumulate, pairwise

from kshot.data_pipeline.records import Example, Span

_WORD = re.compile(r"\w+")
_BETWEEN_ITEMS = re.compile(r"\W*(and|or)?\W*(the)?\W*")
_MOST_NAMES = 8


def other_pairs(example: Example) -> list[Example]:
    """Those with another name of the sentence on one side.

    A name in one list with the entity that it would replace may well share its relation.
    """
    text, head, tail, _ = example
    names = [n for n in _names(text) if all(n[1] <= s or n[0] >= e for s, e in (head, tail))]
    spans = sorted([head, tail, *names])
    gaps = (text[before[1] : after[0]] for before, after in pairwise(spans))
    numbers = accumulate((not _BETWEEN_ITEMS.fullmatch(gap) for gap in gaps), initial=0)
    lists = dict(zip(spans, numbers, strict=True))
    pairs = [(head, name) for name in names[:_MOST_NAMES] if lists[name] != lists[tail]]
    pairs += [(name, tail) for name in names[:_MOST_NAMES] if lists[name] != lists[head]]
    return [Example(text, *pair) for pair in pairs]


def _names(text: str) -> list[Span]:
    """Runs of numbers and capitalised words. The first word counts only if a second follows."""
    runs: list[Span] = []
    for word in _WORD.finditer(text):
        if word[0][0].isupper() or word[0][0].isdigit():
            goes_on = runs and text[runs[-1][1] : word.start()].strip() in ("", "-")
            runs.append((runs.pop()[0] if goes_on else word.start(), word.end()))
    return [(start, end) for start, end in runs if start or not text[:end].isalnum()]
