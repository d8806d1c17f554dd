import pytest
import torch

from kshot.data_pipeline.relations.episodes import Task
from kshot.trainer.relations.losses import contrastive_loss, episode_loss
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
