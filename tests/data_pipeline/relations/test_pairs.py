import numpy as np
import pytest

from kshot.data_pipeline.batches import NO_TARGET
from kshot.data_pipeline.relations.pairs import PairBatches
from tests.tiny import encoding_of, quick_settings


@pytest.fixture(scope="module")
def encoding(bert):
    return encoding_of(bert)


@pytest.fixture
def batches_of(shards, encoding, descriptions):
    def build(**keys):
        settings = quick_settings("model", "out", pretrain=keys).pretrain
        return PairBatches(shards, encoding, descriptions, settings, seed=0)

    return build


@pytest.mark.parametrize(("pairs", "workers"), [(6, 2), (7, 3), (32, 5), (8, 8)])
def test_workers_share_one_global_batch(batches_of, pairs, workers):
    whole = batches_of(pairs=pairs)(40, 0, 1)
    parts = [batches_of(pairs=pairs)(40, rank, workers) for rank in range(workers)]
    for field in "ids", "targets", "readout":
        joined = np.concatenate([getattr(part.sequences, field) for part in parts])
        np.testing.assert_array_equal(joined, getattr(whole.sequences, field))
    assert [row for part in parts for row in part.rows] == list(range(2 * pairs))
    np.testing.assert_array_equal(whole.labels[::2], whole.labels[1::2])


def test_masking_follows_bert_and_spares_markers(batches_of, encoding):
    packed = batches_of(pairs=1024)(1, 0, 1).sequences
    original = batches_of(pairs=1024, mask_rate=0)(1, 0, 1).sequences.ids
    chosen, ordinary = packed.targets != NO_TARGET, ~np.isin(original, encoding.special_ids)

    np.testing.assert_array_equal(packed.targets[chosen], original[chosen])
    np.testing.assert_array_equal(packed.ids[~chosen], original[~chosen])
    assert not chosen[~ordinary].any()
    assert chosen[ordinary].mean() == pytest.approx(0.15, abs=0.01)
    assert (packed.ids[chosen] == encoding.mask_id).mean() == pytest.approx(0.8, abs=0.02)
    assert (packed.ids[chosen] == original[chosen]).mean() == pytest.approx(0.1, abs=0.02)
    assert set(packed.ids[chosen]) & set(encoding.special_ids) == {encoding.mask_id}
