"""Proposing label words: those that the untuned model already uses to tell the classes apart."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from transformers import TokenizersBackend

from kshot.configs.errors import InputError
from kshot.configs.schema import Precision
from kshot.configs.texts import NO_DEMONSTRATIONS, Prompt, Search
from kshot.data_pipeline.labels import targets_of
from kshot.data_pipeline.prompts.inputs import PromptInputs
from kshot.data_pipeline.records import Text
from kshot.data_pipeline.tokenization import Source, TextOnly, load_tokenizer
from kshot.trainer.encoder import Encoder
from kshot.trainer.inference import embed
from kshot.trainer.pretrained import load_model
from kshot.trainer.prompts.heads import mask_logits
from kshot.trainer.world import World

_BEAM = 1000
_ELEMENTS_AT_ONCE = 20_000_000


def propose_words(
    source: Source, prompt: Prompt, examples: Sequence[Text], settings: Search, precision: Precision
) -> list[Prompt]:
    """`prompt` with each of the best assignments of words to labels, best first."""
    tokenizer = load_tokenizer(source)
    inputs = PromptInputs(tokenizer, prompt, NO_DEMONSTRATIONS, [], len(examples[0].parts))
    network = load_model(source, "trained language")
    encoder = Encoder.on_device(network, precision, mask_logits)
    words = _whole_words(tokenizer)
    ids = torch.tensor(list(words))
    logits = embed(encoder, inputs.for_scoring(examples), World()).cpu()[:, ids]

    targets = torch.from_numpy(targets_of(examples, list(prompt.words), prompt.bounds))
    classes = _halves(targets) if prompt.bounds else targets
    if len(classes.unique()) < len(prompt.words):
        raise InputError("searching for label words needs training examples of every label")
    means = torch.stack([logits[classes == c].mean(0) for c in range(len(prompt.words))])
    options = means.topk(min(settings.vocabulary, len(ids))).indices
    if settings.neighbours:
        rows = nn.functional.normalize(
            network.get_output_embeddings().weight.detach().cpu(), dim=-1
        )
        likeness = torch.einsum("ckd,cd->ck", rows[ids[options]], rows[inputs.words])
        nearest = likeness.topk(min(settings.neighbours, options.shape[1])).indices
        options = options.gather(1, nearest)

    search = best_pairs if prompt.bounds else best_assignments
    chosen = ids[search(logits, targets, options)[: settings.words]].tolist()
    mappings = [dict(zip(prompt.words, map(words.__getitem__, row), strict=True)) for row in chosen]
    return [prompt.model_copy(update={"words": mapping}) for mapping in mappings]


def best_assignments(logits: Tensor, classes: Tensor, options: Tensor, beam: int = _BEAM) -> Tensor:
    """Rows of distinct words, one from each class's `options`, by accuracy and then likelihood.

    A beam grows one class at a time, and is judged on the examples of the classes so far. The
    cost is linear in the options of a class, and for two classes the result is exact.
    """
    assignments = options[0, :, None]
    for newest in range(1, len(options)):
        seen = classes <= newest
        at_once = max(1, _ELEMENTS_AT_ONCE // (int(seen.sum()) * options.shape[1]))
        merits = [
            _merits(logits[seen], classes[seen], part, options[newest])
            for part in assignments.split(at_once)
        ]
        best = _best_cells(torch.cat(merits), beam)
        assignments = torch.cat([assignments[best[0]], options[newest, best[1], None]], dim=1)
    return assignments


def _merits(logits: Tensor, classes: Tensor, partial: Tensor, words: Tensor) -> Tensor:
    """[partial assignments, words]: correct answers, plus a likelihood below 1 to break ties."""
    earlier, added = logits[:, partial], logits[:, None, words]
    is_newest = (classes == partial.shape[1])[:, None, None]
    own_place = classes.clamp(max=partial.shape[1] - 1)[:, None, None].expand(-1, len(partial), 1)
    own = torch.where(is_newest, added, earlier.gather(2, own_place))
    correct = own >= torch.maximum(earlier.amax(2, keepdim=True), added)
    likelihood = (own - torch.logaddexp(earlier.logsumexp(2, keepdim=True), added)).mean(0).exp()
    is_taken = (partial[:, :, None] == words).any(1)
    return (correct.sum(0) + likelihood.double() / 2).masked_fill(is_taken, -np.inf)


def best_pairs(logits: Tensor, scores: Tensor, options: Tensor) -> Tensor:
    """Rows of a low and a high word, by the correlation of the predicted scores with the true."""
    low, high = options
    centred = (scores - scores.mean()).float()[:, None]
    correlations = []
    for word in low:
        predicted = (logits[:, high] - logits[:, word, None]).sigmoid()
        correlations.append(torch.cosine_similarity(predicted - predicted.mean(0), centred, dim=0))
    best = _best_cells(torch.stack(correlations).masked_fill(low[:, None] == high, -np.inf), _BEAM)
    return torch.stack([low[best[0]], high[best[1]]], dim=1)


def _halves(scores: Tensor) -> Tensor:
    """Above the median or not. If the median is the top score, at it or below."""
    median = scores.quantile(0.5)
    return (scores > median if median < scores.max() else scores == median).long()


def _best_cells(merits: Tensor, count: int) -> tuple[Tensor, ...]:
    best = merits.flatten().topk(min(count, int(merits.isfinite().sum()))).indices
    return torch.unravel_index(best, merits.shape)


def _whole_words(tokenizer: TokenizersBackend) -> dict[int, str]:
    """The tokens that are what a word after a space becomes, in any model's vocabulary."""
    every_id = [[index] for index in range(len(tokenizer))]
    words = [text.strip() for text in tokenizer.backend_tokenizer.decode_batch(every_id)]
    spaced = TextOnly.of(tokenizer).ids([f" {word}" for word in words])
    return {i: word for i, word in enumerate(words) if spaced[i] == [i] and word[:1].isalnum()}
