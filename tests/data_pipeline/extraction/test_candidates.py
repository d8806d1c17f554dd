import re
import unicodedata
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from kshot.data_pipeline.extraction.candidates import candidates, sentence_spans
from kshot.data_pipeline.extraction.entities import EntityList
from kshot.data_pipeline.records import Document, Entity, Mention

NAMES = ["Zoë", "St. Louis", "東京", "Ann Lee"]
PIECES = [
    *NAMES,
    unicodedata.normalize("NFD", "Zoë"),
    "😀",
    "👩‍🔬",
    "met",
    ".",
    "!",
    "\n\n",
    "\r\n",
    "  ",
]


def pairs_in(text, mentions):
    counts = Counter()
    found = candidates(Document(text), sentence_spans(text, "en"), mentions, counts)
    return [pair for sentence in found for pair in sentence], counts


@given(st.lists(st.sampled_from(PIECES), max_size=30))
def test_offsets_spell_the_names_and_each_pair_is_followed_by_its_reverse(pieces):
    text = " ".join(pieces)
    (mentions,) = EntityList(Entity(name, [name]) for name in NAMES).find([text])
    assert [text[m.start : m.end] for m in mentions] == [p for p in pieces if p in PIECES[:5]]
    pairs, _ = pairs_in(text, mentions)
    for pair in pairs:
        example = pair.example(text[slice(*pair.sentence)])
        spelled = [unicodedata.normalize("NFC", example.text[slice(*s)]) for s in example[1:3]]
        assert spelled == [pair.head.id, pair.tail.id] != spelled[::-1]
    assert [(p.head, p.tail) for p in pairs[::2]] == [(p.tail, p.head) for p in pairs[1::2]]


def test_a_sentence_does_not_end_inside_a_mention():
    text = "Al saw Go Home! The Film today. Bo left."
    pairs, _ = pairs_in(text, [Mention(0, 2), Mention(7, 24), Mention(32, 34)])
    assert [pair.sentence for pair in pairs] == [(0, 31)] * 2


def test_a_crowded_sentence_keeps_its_closest_pairs():
    text = ", ".join(f"N{number:03}" for number in range(200))
    pairs, counts = pairs_in(text, [Mention(*word.span()) for word in re.finditer(r"\w+", text)])
    apart = Counter(abs(pair.head.start - pair.tail.start) // 6 for pair in pairs)
    assert (apart, counts["crowded"]) == ({1: 398, 2: 396, 3: 206}, 1)


def test_text_with_no_sentence_end_is_cut_between_words():
    text = "word " * 5000 + "x" * 15_000
    spans = sentence_spans(text, "en")
    assert max(end - start for start, end in spans) <= 10_000
    assert "".join(text[start:end] for start, end in spans).replace(" ", "") == text.replace(
        " ", ""
    )
