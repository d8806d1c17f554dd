import statistics
from functools import cache

import pytest
import torch

from kshot.data_pipeline.randomness import seeded
from kshot.data_pipeline.records import Question
from kshot.data_pipeline.relations.episodes import Task
from kshot.data_pipeline.storage import Location
from kshot.trainer.encoder import Encoder
from kshot.trainer.progress import ignore_progress
from kshot.trainer.relations.model import RelationModel
from kshot.trainer.relations.scoring import play_episodes
from kshot.trainer.world import World

TASK = Task(way=5, shot=2, queries=3)


@pytest.fixture(scope="module")
def model(bert, descriptions):
    return RelationModel.load(Location.of(bert), descriptions)


@pytest.fixture(scope="module")
def episodes(model, examples):
    return model.pool(examples).draw(seeded(0, "scoring", *TASK), TASK, 200).tolist()


@pytest.fixture(scope="module")
def plain_answers(model, examples, episodes):
    """[episodes][relations][queries], from the stock model, one sentence at a time."""
    pool = model.pool(examples)

    @cache
    @torch.no_grad()
    def vector(index, prompted):
        ids, readout, *_ = pool.encode(index, prompted)
        return model.network(torch.tensor([ids])).last_hidden_state[0, list(readout)].flatten()

    def answers(episode):
        prototypes = torch.stack([(vector(a, True) + vector(b, True)) / 2 for a, b, *_ in episode])
        return [[int((prototypes @ vector(q, False)).argmax()) for q in row[2:]] for row in episode]

    return list(map(answers, episodes))


def test_accuracy_and_interval_equal_a_plain_evaluation(model, examples, plain_answers):
    by_episode = [sum(row.count(i) for i, row in enumerate(rows)) / 15 for rows in plain_answers]
    scores = model.evaluate(
        examples, [TASK], episodes=200, seed=0, precision="fp32", on_progress=ignore_progress
    ).scores
    assert scores["accuracy"] == pytest.approx(statistics.mean(by_episode), abs=1e-5)
    interval = 1.972 * statistics.stdev(by_episode) / 200**0.5
    assert scores["interval"] == pytest.approx(interval, abs=1e-5)


def test_leaderboard_answers_equal_a_plain_evaluation(model, examples, episodes, plain_answers):
    questions = [
        Question(
            [[examples[index] for index in row[:2]] for row in episode],
            examples[episode[0][2]]._replace(relation=None),
        )
        for episode in episodes
    ]
    assert model.answer(questions, "fp32", ignore_progress) == [
        rows[0][0] for rows in plain_answers
    ]


def test_each_sentence_is_encoded_twice_however_many_episodes(model, examples):
    encoder, sizes = Encoder(model.network).eval(), []
    encoder.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    play_episodes(encoder, model.pool(examples), [TASK, Task(10, 5, 1)], 3000, 0, World())
    assert sum(sizes) == 2 * len(examples) + 12  # and each description once
