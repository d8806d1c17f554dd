import math

import pytest
import torch

from kshot.configs.loading import load_settings
from kshot.data_pipeline.relations.episodes import Task
from kshot.trainer.relations.losses import contrastive_loss, episode_loss, wide_loss
from tests import plain


def random_vectors(rows):
    return torch.randn(rows, 6, generator=torch.Generator().manual_seed(0), requires_grad=True)


def test_the_contrastive_loss_is_the_papers():
    vectors, labels = random_vectors(10), torch.tensor([0, 0, 1, 1, 0, 0, 2, 2, 0, 0])
    expected = plain.contrastive_loss(vectors, labels, 0.05)
    assert contrastive_loss(vectors, labels, 0.05)["loss"].item() == pytest.approx(expected.item())


def test_rows_of_one_relation_are_never_negatives():
    vectors = random_vectors(4)
    loss = contrastive_loss(vectors, torch.zeros(4), 0.05)["loss"]
    assert loss == 0
    assert not torch.autograd.grad(loss, vectors)[0].any()


def test_the_episode_loss_is_cross_entropy_over_prototypes():
    vectors, losses, hits = random_vectors(2 * 3 * 4), [], []
    for episode in vectors.detach().view(2, 3, 4, -1):
        prototypes = torch.stack([(rows[0] + rows[1]) / 2 for rows in episode])
        for answer, rows in enumerate(episode):
            for query in rows[2:]:
                losses.append(-(prototypes @ query).log_softmax(0)[answer].item())
                hits.append((prototypes @ query).argmax().item() == answer)
    figures = episode_loss(vectors, None, Task(3, 2, 2), dropout=0)
    assert figures["loss"].item() == pytest.approx(sum(losses) / 12)
    assert figures["accuracy"].item() == pytest.approx(sum(hits) / 12)


@pytest.mark.parametrize("of_negatives", [[1, -1], []])
def test_the_wide_loss_is_its_formula_with_a_relation_that_comes_round_again(of_negatives):
    keys = {"way": 4, "temperature": 0.3, "threshold": 0.2, "phrase_weight": 0.4}
    settings = load_settings("relations", {"output": "-", "finetune": keys}).finetune
    vectors, relations = random_vectors(16 + len(of_negatives)), [0, 1, 2, 0]
    unit, slots = [row / row.norm() for row in vectors.detach()], range(4)
    is_inverse = torch.tensor([[0, 0, 1], [0, 1, 0], [0, 0, 0]], dtype=torch.bool)

    def odds(row, slot, reverse=False):
        pair = torch.cat([unit[row][3:], unit[row][:3]]) if reverse else unit[row]
        return math.exp((torch.cosine_similarity(pair, unit[slot] + unit[8 + slot], 0) - 0.2) / 0.3)

    def match(query, phrase):
        return math.exp(unit[4 + query] @ unit[12 + phrase] / 0.3)

    expected = 0
    for slot, relation in enumerate(relations):
        others = [other for other in slots if relations[other] != relation]
        own, rivals = odds(4 + slot, slot), sum(odds(4 + slot, other) for other in others)
        for other in slots:
            if not is_inverse[relation, relations[other]]:
                rivals += odds(4 + slot, other, reverse=True) / (10 if other in others else 1)
        rival_queries = sum(odds(4 + other, slot) for other in others)
        ranking = -math.log(own / (own + rivals)) - math.log(own / (own + rival_queries))
        expected += (ranking + (math.log(1 + 1 / own) + math.log(1 + rivals)) / 2) / 4
        for rest in sum(match(slot, n) for n in others), sum(match(n, slot) for n in others):
            expected += 0.4 * math.log(1 + rest / match(slot, slot)) / 4
    for row, relation in enumerate(of_negatives, start=16):
        total = sum(odds(row, slot) + odds(row, slot, reverse=True) for slot in slots)
        ruled_out = sum(odds(row, slot) for slot in slots if relations[slot] == relation)
        expected -= math.log((1 + (total - ruled_out) / 10) / (1 + total)) / 4
    figures = wide_loss(vectors, torch.tensor(relations * 4 + of_negatives), settings, is_inverse)
    assert figures["loss"].item() == pytest.approx(expected, rel=1e-5)
