import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kshot.data_pipeline.randomness import seeded
from kshot.data_pipeline.relations.episodes import EpisodeBatches, ExamplePool, Task
from tests.plain import rows_of
from tests.tiny import encoding_of, quick_settings


@pytest.fixture(scope="module")
def pool(bert, examples, descriptions):
    interleaved = sorted(examples, key=lambda example: example.text)
    return ExamplePool(interleaved, encoding_of(bert, 128), descriptions)


def batches_of(pool, **keys):
    return EpisodeBatches(pool, quick_settings("model", "out", finetune=keys).finetune, seed=0)


@given(st.integers(2, 12), st.integers(1, 7), st.integers(1, 7), st.integers(0, 99))
def test_an_episode_has_distinct_relations_and_examples(pool, way, shot, queries, seed):
    for episode in pool.draw(seeded(seed, "test"), Task(way, shot, queries), 3):
        labels = pool.labels[episode]
        assert (labels == labels[:, :1]).all()
        assert len(set(labels[:, 0])) == way
        assert len(set(episode.ravel())) == way * (shot + queries)


def test_supports_lose_prompts_at_the_set_rate_and_queries_never_have_one(pool):
    bare = {tuple(pool.encode(index, False).ids) for index in range(len(pool.labels))}
    packed = batches_of(pool, episodes=200, shot=2, prompt_dropout=0.4)(1, 0, 1).sequences
    is_bare = np.reshape([tuple(row) in bare for row in rows_of(packed, packed.ids)], (-1, 3))
    assert is_bare[:, 2].all()
    assert is_bare[:, :2].mean() == pytest.approx(0.4, abs=0.03)


@pytest.mark.parametrize("workers", [2, 3, 10])
def test_workers_share_one_global_batch(pool, workers):
    batches = batches_of(pool)
    parts = [batches(5, rank, workers).sequences.ids for rank in range(workers)]
    np.testing.assert_array_equal(np.concatenate(parts), batches(5, 0, 1).sequences.ids)


def test_a_shortfall_names_the_relation(examples):
    assert Task(12, 13, 1).shortfall(examples) is None
    assert "there are 12" in Task(13, 1, 1).shortfall(examples)
    assert Task(5, 13, 1).too_small(examples[1:]) == [examples[0].relation]
    assert "14 examples each, and there are 11" in Task(12, 13, 1).shortfall(examples[1:])


@given(st.integers(2, 11), st.integers(0, 99))
def test_outsiders_come_from_every_relation_but_the_episodes_own(pool, way, seed):
    drawn = pool.draw(seeded(seed, "test"), Task(way, 1, 1), 1).repeat(200, axis=0)
    outside = set(pool.labels[pool.outsiders(seeded(seed, "none"), drawn)].ravel())
    assert outside == set(range(12)) - set(pool.labels[drawn].ravel())
