"""The relation losses, each over a step's whole global batch."""

import math

import torch
from torch import Tensor, nn

from kshot.configs.relations import WideEpisodes
from kshot.data_pipeline.relations.episodes import Task

_CHANCE_OF_ANOTHER_RELATION = 0.1


def contrastive_loss(vectors: Tensor, labels: Tensor, temperature: float) -> dict[str, Tensor]:
    """Each positive pair competes with the anchor's negatives only, never with other positives.

    An anchor's positives are averaged first, so a relation weighs by its rows, not their square.
    """
    unit = nn.functional.normalize(vectors, dim=-1)
    similarity = unit @ unit.T / temperature
    related = labels[:, None] == labels
    positive = related & ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    lowest = torch.finfo(similarity.dtype).min  # finite, for a batch with no negatives at all
    negatives = similarity.masked_fill(related, lowest)
    pair_losses = nn.functional.softplus(negatives.logsumexp(-1, keepdim=True) - similarity)
    nearest_positive = similarity.masked_fill(~positive, lowest).amax(-1)
    return {
        "loss": ((pair_losses * positive).sum(-1) / positive.sum(-1)).mean(),
        "accuracy": (nearest_positive > negatives.amax(-1)).float().mean(),
    }


def episode_loss(vectors: Tensor, labels: Tensor, task: Task, dropout: float) -> dict[str, Tensor]:
    """Rows are laid out as [episodes, way, shot + queries], which makes `labels` redundant."""
    vectors = nn.functional.dropout(vectors, dropout)
    episodes = vectors.view(-1, task.way, task.shot + task.queries, vectors.shape[-1])
    logits = prototype_logits(episodes[:, :, : task.shot], episodes[:, :, task.shot :])
    answers = torch.arange(task.way, device=logits.device)[:, None].expand(logits.shape[:-1])
    return {
        "loss": nn.functional.cross_entropy(logits.flatten(0, 2), answers.flatten()),
        "accuracy": accuracy_by_episode(logits).mean(),
    }


def wide_loss(
    vectors: Tensor, labels: Tensor, settings: WideEpisodes, is_inverse: Tensor
) -> dict[str, Tensor]:
    """Rows are laid out as `WideBatches` says. The threshold is the logit of "none".

    Each prototype also stands for its reverse, whose halves are exchanged.
    """
    way, softplus = settings.way, nn.functional.softplus
    lowest, unlikely = torch.finfo(vectors.dtype).min, math.log(_CHANCE_OF_ANOTHER_RELATION)
    unit = nn.functional.normalize(vectors, dim=-1)
    supports, queries, descriptions, phrases = unit[: 4 * way].chunk(4)
    prototypes = nn.functional.normalize(supports + descriptions, dim=-1)
    prototypes = torch.cat([prototypes, prototypes.roll(unit.shape[1] // 2, 1)])
    pairs, relations = torch.cat([queries, unit[4 * way :]]), labels[:way]
    logits = (pairs @ prototypes.T - settings.threshold) / settings.temperature
    forward, backward = logits.chunk(2, dim=1)
    is_own = torch.cat([relations, labels[4 * way :]])[:, None] == relations
    others, right = forward.masked_fill(is_own, lowest), forward.diagonal()

    # A query's reverse, like a negative, may have some other relation, which bounds its cost.
    reverses = (backward[:way] + unlikely * ~is_own[:way]).masked_fill(
        is_inverse.to(labels.device)[relations][:, relations], lowest
    )
    rival = torch.cat([others[:way], reverses], 1).logsumexp(1)
    ranking = softplus(rival - right) + softplus(others[:way].logsumexp(0) - right)
    threshold = softplus(-right) + softplus(rival)
    excused = torch.cat([others, backward], 1)[way:].logsumexp(1) + unlikely
    unrelated = softplus(logits[way:].logsumexp(1)) - softplus(excused)

    is_repeat = is_own[:way].clone().fill_diagonal_(False)
    matches = (phrases @ queries.T / settings.temperature).masked_fill(is_repeat, lowest)
    phrasing = -(matches.log_softmax(0) + matches.log_softmax(1)).diagonal()
    by_query = ranking + threshold / 2 + settings.phrase_weight * phrasing
    return {
        "loss": by_query.mean() + unrelated.sum() / max(len(unrelated), 1) / 2,
        "accuracy": (right > others[:way].amax(1)).float().mean(),
    }


def prototype_logits(supports: Tensor, queries: Tensor) -> Tensor:
    """[episodes, way, shot, width] and [episodes, ..., width] to [episodes, ..., way]."""
    return torch.einsum("e...d,ewd->e...w", queries, supports.mean(2))


def accuracy_by_episode(logits: Tensor) -> Tensor:
    """`logits` is [episodes, the query's own relation, queries, way]."""
    answers = torch.arange(logits.shape[-1], device=logits.device)[:, None]
    return (logits.argmax(-1) == answers).float().mean((1, 2))
