import pickle

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from transformers import BertTokenizer

from kshot.data_pipeline.records import Example
from kshot.data_pipeline.relations.encoding import (
    ALIKE_MARKERS,
    MARKERS,
    RelationEncoding,
    Tokenized,
    wording_of,
)
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import load_tokenizer

LENGTH = 32


@pytest.fixture(scope="module")
def tokenizer(any_model):
    return load_tokenizer(Location.of(any_model))


@pytest.fixture(scope="module")
def encoding(tokenizer):
    return RelationEncoding(tokenizer, LENGTH)


@st.composite
def sentences(draw):
    """Distinct ids, and two spans that may touch, overlap or nest."""
    size = draw(st.integers(1, 70))

    def span():
        start = draw(st.integers(0, size - 1))
        return start, draw(st.integers(start + 1, size))

    return Tokenized(list(range(100, 100 + size)), span(), span())


def test_the_layout_is_the_papers(tokenizer, encoding):
    (sentence,) = encoding.tokenize([Example("In Paris, Ada wrote.", (10, 13), (3, 8))])
    prompt = encoding.prompt("worked in")
    text = tokenizer.decode(encoding.encode(sentence, prompt).ids).replace(" ", "").lower()
    expected = (
        f"{tokenizer.cls_token}workedin:in[E2]Paris[/E2],[E1]Ada[/E1]wrote.{tokenizer.sep_token}"
    )
    assert text == expected.lower()


def test_markers_start_from_spare_tokens_or_else_from_brackets():
    common = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"[]()"]
    spare = [f"[unused{number}]" for number in range(5)]
    for tokens, expected in (common, [*"[]()", "[MASK]"]), (common + spare, spare):
        tokenizer = BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})
        new_tokens = RelationEncoding(tokenizer, LENGTH).new_tokens
        assert [tokens[known] for known in new_tokens.values()] == expected
        assert RelationEncoding(tokenizer, LENGTH).new_tokens == {}


def test_a_label_without_a_description_is_its_own_prompt():
    assert wording_of("may_treat", {}) == ("may treat", "")


def test_text_that_spells_special_tokens_stays_text(tokenizer, encoding):
    text = f"a b {tokenizer.mask_token} {tokenizer.sep_token} {' '.join(MARKERS.values())}"
    encoding.prompt("warm the cache")
    for copy in encoding, pickle.loads(pickle.dumps(encoding)):
        (sentence,) = copy.tokenize([Example(text, (0, 1), (2, 3))])
        assert not {*sentence.ids, *copy.prompt(text[4:])} & {*encoding.special_ids}


@given(st.lists(st.sampled_from(["Paris", "é", "😀", "of", "1st", "zzq"]), min_size=2), st.data())
def test_token_spans_cover_exactly_their_words(tokenizer, encoding, words, data):
    index = data.draw(st.integers(0, len(words) - 1))
    start = sum(len(word) + 1 for word in words[:index])
    span = start, start + len(words[index])
    (sentence,) = encoding.tokenize([Example(" ".join(words), span, span)])
    alone = tokenizer.encode(words[index], add_special_tokens=False)
    covered = sentence.ids[slice(*sentence.head)]
    assert tokenizer.decode(covered).strip() == tokenizer.decode(alone).strip()


@given(sentences(), st.integers(0, 40), st.booleans(), st.booleans())
def test_only_context_is_ever_lost(tokenizer, encoding, sentence, words, blank_head, blank_tail):
    prompt = encoding.prompt("of " * words) if words else []
    ids, readout, shortened, _ = encoding.encode(sentence, prompt, blank_head, blank_tail)
    *markers, blank = tokenizer.convert_tokens_to_ids(list(MARKERS.values()))

    assert len(ids) <= LENGTH
    assert (ids[0], ids[-1]) == (tokenizer.cls_token_id, tokenizer.sep_token_id)
    assert ids[1 : len(prompt) + 1] == prompt
    assert [ids.count(marker) for marker in markers] == [1, 1, 1, 1]
    assert [ids[place] for place in readout] == [markers[0], markers[2]]
    kept = [token for token in ids[len(prompt) + 1 : -1] if token not in (*markers, blank)]
    assert kept == sorted(set(kept))
    assert len(ids) == LENGTH or not shortened

    mentions = (sentence.head, markers[:2], blank_head), (sentence.tail, markers[2:], blank_tail)
    for span, (opening, closing), is_blank in mentions:
        inside = [t for t in ids[ids.index(opening) + 1 : ids.index(closing)] if t not in markers]
        mention = sentence.ids[slice(*span)]
        assert inside
        if is_blank:
            assert inside == [blank]
            assert not set(mention) & set(kept)
        elif not (blank_head or blank_tail or shortened):
            assert inside == mention


@pytest.fixture(scope="module")
def alike(tokenizer):
    return RelationEncoding(tokenizer, LENGTH, ALIKE_MARKERS)


@given(sentences())
def test_with_alike_markers_a_reverse_differs_only_in_its_readout(encoding, alike, sentence):
    words, head, tail = sentence
    pair, reverse = alike.encode(sentence), alike.encode(Tokenized(words, tail, head))
    assume(head != tail and (head[0] != tail[0] or not pair.shortened))  # or they may be one span
    assert (pair.ids, pair.readout) == (reverse.ids, reverse.readout[::-1])
    if head[1] <= tail[0]:
        assert pair.readout == encoding.encode(sentence).readout


def test_far_apart_mentions_keep_their_own_neighbourhoods(encoding):
    sentence = Tokenized(list(range(100, 400)), (10, 12), (280, 282))
    kept = set(encoding.encode(sentence).ids)
    assert {*range(105, 117), *range(375, 387)} <= kept
