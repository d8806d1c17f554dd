from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kshot import InputError
from kshot.configs.texts import NO_DEMONSTRATIONS, Demonstrations, Prompt
from kshot.data_pipeline.prompts.encoding import PromptEncoding
from kshot.data_pipeline.prompts.inputs import PromptInputs
from kshot.data_pipeline.prompts.templates import parse_template
from kshot.data_pipeline.records import Text
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import load_tokenizer
from tests.plain import rows_of

PROMPT = Prompt(template="{text} is {mask}.", words={"x": "in", "y": "of"}, max_length=32)
POOL = [Text((letter,), "x") for letter in "abcd"] + [Text((letter,), "y") for letter in "efgh"]
WORDS = st.lists(st.sampled_from(["the", "[MASK]", "<mask>", "{mask}", "*mask*", "é"]), max_size=60)


@pytest.fixture(scope="module")
def tokenizer(any_model):
    return load_tokenizer(Location.of(any_model))


@pytest.fixture(scope="module")
def wordpiece(bert):
    return load_tokenizer(Location.of(bert))


def shown(mode, max_length=64):
    return Demonstrations(mode=mode, sets=30, max_length=max_length, context_length=max_length)


def parts_of(wordpiece, ids):
    """Each templated text as (text, word)."""
    parts = " ".join(wordpiece.convert_ids_to_tokens(ids[1:])).split(" . [SEP]")[:-1]
    return [tuple(part.strip().split(" is ")) for part in parts]


def test_ids_equal_those_of_the_whole_string(tokenizer):
    prompt = PROMPT.model_copy(update={"template": "{text:chop}? {mask}, {text2:lower}"})
    inputs = PromptInputs(tokenizer, prompt, NO_DEMONSTRATIONS, [], parts=2)
    (encoded,) = inputs.for_scoring([Text(("Ada wrote.", "She did"))])
    assert encoded.ids == tokenizer(f"Ada wrote?{tokenizer.mask_token}, she did").input_ids


def test_ordinary_fine_tuning_gets_berts_own_pair_layout(wordpiece):
    prompt = PROMPT.model_copy(update={"template": None})
    inputs = PromptInputs(wordpiece, prompt, NO_DEMONSTRATIONS, [Text(("a b", "c"), "x")], parts=2)
    packed, stock = inputs.batches(1, 0)(1, 0, 1).sequences, wordpiece("a b", "c")
    assert (packed.ids.tolist(), packed.segments.tolist()) == (
        stock.input_ids,
        stock.token_type_ids,
    )


@given(WORDS, WORDS, st.sampled_from(["none", "per_class", "in_context"]), st.integers(32, 70))
def test_the_template_and_its_one_mask_survive_any_text(tokenizer, first, second, mode, length):
    prompt = PROMPT.model_copy(update={"template": "{text}; {text2} is {mask}."})
    text = Text((" ".join(first), " ".join(second)), "x")
    settings = Demonstrations(mode=mode, sets=1, max_length=length, context_length=length)
    inputs = PromptInputs(tokenizer, prompt, settings, [text, Text(("a", "b"), "y")], parts=2)
    ((ids, (mask,), *_),) = inputs.for_scoring([text])
    assert len(ids) <= (32 if mode == "none" else length)
    assert ids[mask - 1 : mask + 3] == tokenizer(f" is{tokenizer.mask_token}.").input_ids[1:]


@given(st.integers(0, 300), st.integers(0, 100))
def test_windows_hold_all_of_a_long_text(wordpiece, size, other):
    encoding = PromptEncoding(wordpiece, parse_template("{text2} {mask} {text}"), 64)
    (filled,) = encoding.tokenize([Text(("a " * (size + other), "b " * other))])
    windows = encoding.windows(filled)
    counts = Counter(token for w in windows for token in wordpiece.convert_ids_to_tokens(w.ids))
    assert not any(window.shortened or len(window.ids) > 64 for window in windows)
    assert counts["a"] in (size + other, (size + other) * len(windows))
    assert counts["b"] in (other, other * len(windows))


def test_one_demonstration_of_each_class_follows_the_query_but_never_itself(wordpiece):
    batches = PromptInputs(wordpiece, PROMPT, shown("per_class"), POOL, 1).batches(8, seed=0)
    seen = set()
    for step in range(1, 41):
        packed = batches(step, 0, 1).sequences
        rows = [parts_of(wordpiece, ids) for ids in rows_of(packed, packed.ids)]
        assert sorted(row[0][0] for row in rows) == list("abcdefgh")  # one epoch
        for (query, mask), (x, first), (y, second) in rows:
            assert (mask, first, second, x in "abcd", y in "efgh") == (
                "[MASK]",
                "in",
                "of",
                True,
                True,
            )
            seen |= {(query, x), (query, y)}
    assert seen == {(a, b) for a in "abcdefgh" for b in "abcdefgh" if a != b}


def test_the_filter_keeps_the_nearer_half_of_each_class(wordpiece):
    def embed(texts):
        angles = np.array([ord(text.parts[0]) - ord("a") for text in texts]) / 10
        return np.stack([np.cos(angles), np.sin(angles)], axis=1)

    inputs = PromptInputs(wordpiece, PROMPT, shown("per_class"), POOL, 1, embed)
    sequences = inputs.for_scoring([Text(("z",))])
    assert {text for s in sequences for text, _ in parts_of(wordpiece, s.ids)} == set("zcdgh")


@pytest.mark.parametrize("mode", ["per_class", "in_context"])
def test_short_demonstrations_are_preferred_when_space_runs_out(wordpiece, mode):
    pool = [Text(("a",), "x"), Text(("b",), "y"), *(Text(("c " * 20,), label) for label in "xyxy")]
    for sequence in PromptInputs(wordpiece, PROMPT, shown(mode, 24), pool, 1).for_scoring(POOL[7:]):
        parts = parts_of(wordpiece, sequence.ids)
        assert sorted(parts) == [("a", "in"), ("b", "of"), ("h", "[MASK]")]
        assert parts[0 if mode == "per_class" else -1][0] == "h"


def test_a_texts_demonstrations_ignore_its_neighbours(wordpiece):
    inputs = PromptInputs(wordpiece, PROMPT, shown("per_class"), POOL, 1)
    assert inputs.for_scoring(POOL)[-30:] == inputs.for_scoring(POOL[-1:])


def test_workers_share_one_global_batch(wordpiece):
    batches = PromptInputs(wordpiece, PROMPT, shown("per_class"), POOL, 1).batches(5, seed=0)
    parts = [batches(4, rank, 3).sequences.ids for rank in range(3)]
    np.testing.assert_array_equal(np.concatenate(parts), batches(4, 0, 1).sequences.ids)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"words": {"x": "in", "y": "zzzq"}}, "'zzzq' is not one token"),
        ({"words": {"x": "in", "y": "in"}}, "same word"),
        ({"template": "{text} {mask} {text2}"}, "takes 2 text"),
        ({"template": "{text} {mask}" + " in" * 30}, "no room"),
    ],
)
def test_a_prompt_that_cannot_work_is_refused(tokenizer, change, message):
    with pytest.raises(InputError, match=message):
        PromptInputs(tokenizer, PROMPT.model_copy(update=change), NO_DEMONSTRATIONS, [], 1)
