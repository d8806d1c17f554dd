"""The same computations as kshot's, written slowly and obviously, to compare with."""

import re

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence


def rows_of(packed, values):
    return [row.tolist() for row in np.split(values, np.cumsum(packed.lengths)[:-1])]


def padded_features(model, packed):
    """The vectors and summed MLM loss of a stock `transformers` masked language model."""

    def padded(values, padding):
        rows = [torch.tensor(row) for row in rows_of(packed, values)]
        return pad_sequence(rows, batch_first=True, padding_value=padding)

    output = model(
        padded(packed.ids, model.config.pad_token_id),
        attention_mask=padded(np.ones_like(packed.ids), 0),
        output_hidden_states=True,
    )
    states = zip(output.hidden_states[-1], packed.readout.tolist(), strict=True)
    vectors = torch.stack([row[places].flatten() for row, places in states])
    logits, targets = output.logits.flatten(0, 1), padded(packed.targets, -1).flatten()
    return vectors, functional.cross_entropy(logits, targets, ignore_index=-1, reduction="sum")


def contrastive_loss(vectors, labels, temperature):
    """The paper's formula, one pair at a time."""
    scores = (
        functional.cosine_similarity(vectors[:, None], vectors, dim=-1) / temperature
    ).double()
    anchors = []
    for a, label in enumerate(labels):
        negatives = sum(scores[a, i].exp() for i, other in enumerate(labels) if other != label)
        positives = [
            scores[a, b].exp() for b, same in enumerate(labels) if same == label and b != a
        ]
        anchors.append(sum(-(p / (p + negatives)).log() for p in positives) / len(positives))
    return sum(anchors) / len(anchors)


def pretraining_gradients(model, batch, temperature):
    vectors, token_loss = padded_features(model, batch.sequences)
    mlm_loss = token_loss / (batch.sequences.targets >= 0).sum()
    (contrastive_loss(vectors, batch.labels, temperature) + mlm_loss).backward()
    return {name: parameter.grad for name, parameter in model.named_parameters()}


def words(text):
    return [(word.group(), *word.span()) for word in re.finditer(r"[^\W_]+|\S", text)]


def find_names(text, names):
    """Spans of the names that lie inside no other. `names` holds tuples of words."""
    tokens = words(text)
    spans = [
        (tokens[first][1], tokens[last][2])
        for first in range(len(tokens))
        for last in range(first, len(tokens))
        if tuple(token[0] for token in tokens[first : last + 1]) in names
    ]
    return [
        (start, end)
        for start, end in spans
        if not any(s <= start and end <= e and (s, e) != (start, end) for s, e in spans)
    ]


@torch.no_grad()
def _unit_vector(model, encoded):
    states = model.network(torch.tensor([encoded.ids])).last_hidden_state[0]
    return functional.normalize(states[list(encoded.readout)].flatten(), dim=0)


def pair_vector(model, example, prompt=()):
    (tokens,) = model.encoding.tokenize([example])
    return _unit_vector(model, model.encoding.encode(tokens, prompt))


def prototype(model, wording, supports):
    """Of the `relations` recipe."""
    prompt = model.encoding.prompt(", ".join(filter(None, wording)))
    total = _unit_vector(model, model.encoding.alone(prompt))
    for support in supports:
        total += (pair_vector(model, support) + pair_vector(model, support, prompt)) / 2
    mean = total / (len(supports) + 1)
    return mean / mean.norm() ** 1.5 * (1 + 1.2 / (len(supports) + 1)) / 1.6
