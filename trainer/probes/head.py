"""The linear head of `classify`, and how it is fitted on the views of the training examples."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from kshot.trainer.probes.ridge import Probe, ridge_probes
from kshot.trainer.probes.scales import onto_scales
from kshot.trainer.probes.stacking import stack_weights

SENTENCE = "sentence vector"
_LABEL_NAMES = "likeness to the label's name"
_PENALTIES = (0.3, 3.0)  # one probe fits the details, and the other is close to class means

Views = Mapping[str, Tensor]
"""[texts, features] by the view's name."""


@dataclass(frozen=True)
class LinearHead:
    weights: dict[str, Tensor]
    bias: Tensor

    def probabilities(self, views: Views) -> Tensor:
        logits = [views[view].double() @ weight for view, weight in self.weights.items()]
        return (torch.stack(logits).sum(0) + self.bias).softmax(-1)


class Fitted(NamedTuple):
    head: LinearHead
    left_out: Tensor
    """Each training example's probabilities, from probes that did not see it."""
    shares: dict[str, float]
    """Each view's part of the total weight."""


def fit_head(views: Views, classes: Tensor, label_vectors: Tensor | None) -> Fitted:
    """`label_vectors` are the sentence vectors of the labels, if the labels are words."""
    probes = [
        probe
        for view, features in views.items()
        for probe in ridge_probes(view, features.double(), classes, _PENALTIES)
    ]
    pooled = [True] * len(probes)
    if label_vectors is not None:
        probes.append(_name_probe(views[SENTENCE].double(), label_vectors.double()))
        pooled.append(False)

    scores = torch.stack([probe.left_out for probe in probes])
    spreads = scores.std((1, 2)).clamp(min=1e-3)
    scores /= spreads[:, None, None]
    sizes = classes.bincount()
    prior = (sizes / len(classes)).double().log()
    # A probe that lacks a class's only example is bound to miss it, which is no evidence.
    is_unknowable = torch.tensor(pooled)[:, None] & (sizes[classes] == 1)
    weights = stack_weights(scores.masked_fill(is_unknowable[..., None], 0), pooled, prior, classes)

    by_view: dict[str, Tensor] = {}
    bias, shares = prior.clone(), dict.fromkeys((probe.view for probe in probes), 0.0)
    for probe, weight, spread in zip(probes, weights, spreads, strict=True):
        view = SENTENCE if probe.view == _LABEL_NAMES else probe.view
        by_view[view] = by_view.get(view, 0) + weight / spread * probe.weight
        bias += weight / spread * probe.bias
        shares[probe.view] += float(weight / weights.sum())
    scaled = onto_scales(torch.tensordot(weights, scores, dims=1) + prior, classes)
    by_view = {view: weight @ scaled.weight for view, weight in by_view.items()}
    head = LinearHead(by_view, bias @ scaled.weight + scaled.bias)
    return Fitted(head, scaled.left_out.softmax(-1), {v: round(s, 3) for v, s in shares.items()})


def _name_probe(sentences: Tensor, label_vectors: Tensor) -> Probe:
    """Centred, so that no name wins by being like every text."""
    weight = (label_vectors - label_vectors.mean(0)).T
    bias = -sentences.mean(0) @ weight
    return Probe(_LABEL_NAMES, weight, bias, sentences @ weight + bias)
