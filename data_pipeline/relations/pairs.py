"""Pre-training batches: same-relation pairs, with prompts, blanks and masks drawn at each use."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from kshot.configs.relations import Pretrain
from kshot.data_pipeline.batches import NO_TARGET, Batch, Packed, share
from kshot.data_pipeline.corpus.lanes import PairStream
from kshot.data_pipeline.corpus.shards import Shards
from kshot.data_pipeline.randomness import uniform_rows
from kshot.data_pipeline.records import Wording
from kshot.data_pipeline.relations.encoding import RelationEncoding, wording_of


class PairBatches:
    """Rows 2i and 2i + 1 of the global batch share a relation, so every anchor has a positive."""

    def __init__(
        self,
        shards: Shards,
        encoding: RelationEncoding,
        descriptions: Mapping[str, Wording],
        settings: Pretrain,
        seed: int,
    ) -> None:
        self._stream = PairStream(shards, settings.pairs, seed)
        self._encoding = encoding
        wordings = (wording_of(relation, descriptions) for relation in shards.manifest.relations)
        self._prompts = [encoding.prompt(each.description or each.name) for each in wordings]
        self._ordinary_ids = encoding.ordinary_ids
        self._settings = settings
        self._seed = seed

    def __call__(self, step: int, rank: int, workers: int) -> Batch:
        settings = self._settings
        pairs = share(settings.pairs, rank, workers)
        rows = range(2 * pairs.start, 2 * pairs.stop)
        examples = self._stream.take(step, pairs)
        rates = [settings.prompt_dropout, settings.blank_rate, settings.blank_rate]
        hidden = uniform_rows(rows, 3, self._seed, "prompts and blanks", step) < rates
        sequences = [
            self._encoding.encode(sentence, [] if bare else self._prompts[label], *blanks)
            for (sentence, label), (bare, *blanks) in zip(examples, hidden.tolist(), strict=True)
        ]
        return Batch(
            self._masked(Packed.of(sequences), rows, step),
            np.array([label for _, label in examples]),
            rows=rows,
            global_size=2 * settings.pairs,
        )

    def _masked(self, packed: Packed, rows: range, step: int) -> Packed:
        """BERT's recipe: of the chosen tokens, 80% are masked, 10% replaced and 10% kept."""
        width = self._encoding.max_length
        is_token = np.arange(width) < packed.lengths[:, None]
        choice, fate, substitute = (
            uniform_rows(rows, width, self._seed, purpose, step)[is_token]
            for purpose in ("mask choice", "mask fate", "mask substitute")
        )
        is_special = np.isin(packed.ids, self._encoding.special_ids)
        chosen = (choice < self._settings.mask_rate) & ~is_special
        random_ids = self._ordinary_ids[(substitute * len(self._ordinary_ids)).astype(int)]
        ids = np.select(
            [chosen & (fate < 0.8), chosen & (fate < 0.9)],
            [self._encoding.mask_id, random_ids],
            packed.ids,
        )
        return replace(packed, ids=ids, targets=np.where(chosen, packed.ids, NO_TARGET))
