from itertools import product

import numpy as np
import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from kshot.trainer.prompts.template_search import Vocabulary, beam_search
from kshot.trainer.prompts.word_search import best_assignments, best_pairs


def problem(classes, options):
    torch.manual_seed(0)
    labels, logits = torch.arange(classes).repeat(8), torch.randn(8 * classes, 40)
    return logits, labels, torch.stack([torch.randperm(40)[:options] for _ in range(classes)])


def accuracy(logits, labels, words):
    return int((logits[:, list(words)].argmax(1) == labels).sum())


@pytest.mark.parametrize(("classes", "options"), [(2, 30), (4, 6)])
def test_the_beam_finds_what_enumeration_finds(classes, options):
    logits, labels, words = problem(classes, options)
    distinct = [each for each in product(*words.tolist()) if len(set(each)) == classes]
    expected = sorted((accuracy(logits, labels, each) for each in distinct), reverse=True)
    found = best_assignments(logits, labels, words)[:50].tolist()
    assert [accuracy(logits, labels, each) for each in found] == expected[:50]
    assert set(map(tuple, found)) <= set(distinct)


def test_planted_words_are_found_among_forty_to_the_twentieth():
    logits, labels, words = problem(20, 40)
    logits[torch.arange(len(labels)), labels + 7] += 6
    assert best_assignments(logits, labels, words, beam=100)[0].tolist() == list(range(7, 27))


def test_regression_words_are_ranked_by_correlation():
    logits, _, words = problem(2, 12)
    scores = torch.rand(len(logits))

    def pearson(pair):
        return np.corrcoef(logits[:, list(pair)].softmax(1)[:, 1], scores)[0, 1]

    pairs = [pair for pair in product(*words.tolist()) if pair[0] != pair[1]]
    expected = sorted(pairs, key=pearson, reverse=True)[:10]
    assert list(map(tuple, best_pairs(logits, scores, words)[:10].tolist())) == expected


def plain_beam_search(model, inputs, vocabulary, width):
    """Every hypothesis is decoded from the start, for each input alone, at every step."""
    first, second, third = vocabulary.sentinels
    beam = [(0.0, [first])]
    for _ in range(17):
        grown = []
        for score, prefix in beam:
            if prefix[-1] in (third, vocabulary.end):
                grown.append((score, prefix))
                continue
            decoded = torch.tensor([[0, *prefix]])
            rows = [
                model(torch.tensor([ids]), decoder_input_ids=decoded).logits[0, -1]
                for ids in inputs
            ]
            following = torch.stack(rows).log_softmax(-1).mean(0).tolist()
            tokens = *vocabulary.writable, vocabulary.end, third if second in prefix else second
            allowed = [token for token in tokens if not token == prefix[-1] == vocabulary.stop]
            grown += [(score + following[token], [*prefix, token]) for token in allowed]
        beam = sorted(grown, reverse=True)[:width]
    return [(score, prefix) for score, prefix in beam if prefix[-1] in (third, vocabulary.end)]


@torch.no_grad()
def test_cached_shared_beams_equal_decoding_from_the_start(t5):
    model, vocabulary = (
        AutoModelForSeq2SeqLM.from_pretrained(t5),
        Vocabulary(AutoTokenizer.from_pretrained(t5)),
    )
    inputs = [[6, 7, 1], [11, 12, 8, 9, 4, 1], [13, 1]]
    expected = plain_beam_search(model, inputs, vocabulary, width=12)
    found = beam_search(model, inputs, vocabulary, width=12)
    assert [each.score for each in found] == pytest.approx([s for s, _ in expected], abs=1e-4)
    written = [
        [token for token in prefix if token in vocabulary.writable] for _, prefix in expected
    ]
    assert [[*each.spans[0], *each.spans[1]] for each in found] == written
    assert max(map(len, written)) > 1
