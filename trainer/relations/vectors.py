"""How a relation's supports become its prototype, and how a pair is compared with it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from kshot.data_pipeline.batches import Encoded
from kshot.data_pipeline.relations.episodes import ExamplePool
from kshot.trainer.inference import embed
from kshot.trainer.objective import Forward
from kshot.trainer.progress import OnProgress, ignore_progress
from kshot.trainer.relations.losses import prototype_logits
from kshot.trainer.world import World

# With n vectors in its prototype, a relation's pairs score about n / (n + this) of their limit.
_NOISE = 1.2
_VECTORS_IN_TRAINING = 2
_TEMPERATURE = 0.05  # only for the confidences that a report shows


def similarity(vectors: Tensor, prototypes: Tensor) -> Tensor:
    """[pairs, width] and [relations, width] to the scores that a threshold applies to."""
    return normalize(vectors, dim=-1) @ prototypes.T


def embed_pairs(
    forward: Forward,
    pairs: Sequence[Encoded],
    world: World,
    on_progress: OnProgress = ignore_progress,
) -> Tensor:
    """Equal ids are read once, which with alike markers serves a pair and its reverse."""
    distinct: dict[tuple[tuple[int, ...], ...], int] = {}
    keys = ((tuple(pair.ids), tuple(sorted(pair.readout))) for pair in pairs)
    rows = [distinct.setdefault(key, len(distinct)) for key in keys]
    sequences = [Encoded(list(ids), readout) for ids, readout in distinct]
    halves: Tensor = embed(forward, sequences, world, on_progress).unflatten(1, (2, -1))
    order = np.argsort([pair.readout for pair in pairs])
    return halves[torch.tensor(rows)[:, None], torch.from_numpy(order)].flatten(1)


class Vectors:
    """Each sequence that the given supports and queries need, encoded once."""

    def __init__(
        self,
        forward: Forward,
        pool: ExamplePool,
        supports: np.ndarray,
        queries: np.ndarray,
        world: World,
        on_progress: OnProgress,
    ) -> None:
        self._labels, self._is_lpd = pool.labels, pool.method == "lpd"
        bare = queries if self._is_lpd else np.union1d(supports, queries)
        sequences = [pool.describe(label) for label in range(len(pool.relations))]
        self._prompted_row, self._bare_row = np.zeros((2, len(pool.labels)), np.int64)
        self._prompted_row[supports] = len(sequences) + np.arange(len(supports))
        sequences += [pool.encode(index, prompted=True) for index in supports]
        self._bare_row[bare] = len(sequences) + np.arange(len(bare))
        sequences += [pool.encode(index, prompted=False) for index in bare]
        self.shortened = sum(sequence.shortened for sequence in sequences)
        self._vectors = embed_pairs(forward, sequences, world, on_progress)
        if not self._is_lpd:
            normalize(self._vectors, dim=-1, out=self._vectors)
        if None in pool.relations:  # nothing describes a relation that has no name
            self._vectors[pool.relations.index(None)] = 0

    def queries(self, examples: np.ndarray) -> Tensor:
        return self._at(self._bare_row[examples])

    def centres(self, supports: np.ndarray, labels: np.ndarray) -> Tensor:
        """From [..., shot]. Beside the paper's prompted supports, ours take two more views."""
        prompted, description = self._at(self._prompted_row[supports]), self._at(labels)
        if self._is_lpd:
            return prompted.mean(-2) if supports.shape[-1] else description
        return (prompted + self.queries(supports)).sum(-2) / 2 + description

    def prototypes(self, supports: np.ndarray, labels: np.ndarray) -> Tensor:
        """Scaled so that one threshold suits any number of supports, alike or varied."""
        centres, count = self.centres(supports, labels), int(supports.shape[-1]) + 1
        if self._is_lpd:
            return normalize(centres, dim=-1)
        scale = (1 + _NOISE / count) / (1 + _NOISE / _VECTORS_IN_TRAINING)
        agreement = centres.norm(dim=-1, keepdim=True) / count
        return normalize(centres, dim=-1) * scale * torch.rsqrt(agreement)

    def scores(self, supports: np.ndarray, queries: np.ndarray) -> Tensor:
        """As `similarity`: [episodes, way, shot] and [episodes, ...] to [episodes, ..., way]."""
        prototypes = self.prototypes(supports, self._labels[supports[..., 0]])
        return prototype_logits(prototypes[:, :, None], normalize(self.queries(queries), dim=-1))

    def logits(self, supports: np.ndarray, queries: np.ndarray) -> Tensor:
        """As `scores`, but on the method's own terms: the paper takes plain dot products."""
        if not self._is_lpd:
            return self.scores(supports, queries) / _TEMPERATURE
        return prototype_logits(self._at(self._prompted_row[supports]), self.queries(queries))

    def _at(self, rows: np.ndarray) -> Tensor:
        return self._vectors[torch.as_tensor(rows)]
