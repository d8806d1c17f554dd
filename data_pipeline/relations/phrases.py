"""A pair's own words as its description, so that training sees more than a few dozen wordings."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from kshot.data_pipeline.batches import Encoded
from kshot.data_pipeline.relations.encoding import RelationEncoding, Tokenized

_TOKENS = 5
_COMMON_TOKENS = 50
_TAIL_INSTEAD = 0.3


class Phrases:
    def __init__(self, sentences: Sequence[Tokenized], encoding: RelationEncoding) -> None:
        counts = Counter(token for sentence in sentences for token in sentence.ids)
        self._common = {token for token, _ in counts.most_common(_COMMON_TOKENS)}
        self._encoding = encoding

    def draw(self, rng: np.random.Generator, sentence: Tokenized) -> Encoded:
        """What leads up to the second mention; or the tail, always if those words say nothing."""
        ids, head, tail = sentence
        (_, first_end), (second_start, _) = sorted([head, tail])
        words = ids[first_end:second_start][-_TOKENS:]
        if self._common.issuperset(words) or rng.random() < _TAIL_INSTEAD:
            words = ids[slice(*tail)][:_TOKENS]
        return self._encoding.alone(self._encoding.prompt_from(words))
