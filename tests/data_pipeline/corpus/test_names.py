import pytest
from hypothesis import given
from hypothesis import strategies as st

from kshot.data_pipeline.corpus.names import NameIndex, name_hashes
from tests import plain

PIECES = st.sampled_from(["a", "b", "A", "é", "7", " ", " ", "  ", "-", ".", "😀"])
TEXTS = st.lists(PIECES, max_size=25).map("".join)
NAMES = st.lists(PIECES, min_size=1, max_size=5).map("".join).filter(str.strip)


def found(names, text):
    mentions = NameIndex.build(*name_hashes(names))[0].find([text])
    return [text[start:end] for start, end in zip(mentions.start, mentions.end, strict=True)]


@given(st.lists(NAMES, min_size=1, max_size=12), st.lists(TEXTS, max_size=4))
def test_the_index_finds_what_a_plain_search_finds(names, texts):
    index, numbers = NameIndex.build(*name_hashes(names))

    def spelling(text):
        return tuple(word for word, _, _ in plain.words(text))

    number_of = dict(zip(map(spelling, names), numbers, strict=True))
    expected = [
        (row, start, end, number_of[spelling(text[start:end])])
        for row, text in enumerate(texts)
        for start, end in plain.find_names(text, number_of)
    ]
    assert list(zip(*index.find(texts), strict=True)) == expected


@pytest.mark.parametrize(
    ("names", "text", "expected"),
    [
        (
            ["York", "New York", "New York Times"],
            "New York Timeshares in York",
            ["New York", "York"],
        ),
        (["Paris"], "Parisian paris Paris's", ["Paris"]),
        (["C++", "AT&T"], "C++ at AT & T.", ["C++", "AT & T"]),
        (["北京", "中国"], "北京是中国的首都", ["北京", "中国"]),
        (["भारत"], "भारती भारत", ["भारत"]),
    ],
)
def test_word_boundaries(names, text, expected):
    assert found(names, text) == expected
