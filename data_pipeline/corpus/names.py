"""Finding names in text, on word boundaries.

The index is two flat arrays, so all the processes of a node can share one copy, which an
automaton would not allow. It is a trie over words: each prefix of a name, as a 64-bit hash.
"""

import sys
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import NamedTuple, Self

import numpy as np

from kshot.data_pipeline.corpus.arrays import (
    distinct,
    expand,
    look_up,
    opens_run,
    scramble,
    text_hashes,
)

_SPACE, _LETTER, _ALONE = range(3)
_NOT_A_NAME = -1
# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words.
_UNSPACED = [
    (0xE00, 0xF00),
    (0x1000, 0x10A0),
    (0x1780, 0x1800),
    (0x3040, 0xA000),
    (0x20000, 0x32400),
]


class Mentions(NamedTuple):
    """Columns with a row per mention, in reading order. Offsets count characters of its text."""

    text: np.ndarray
    start: np.ndarray
    end: np.ndarray
    name: np.ndarray


class _Words(NamedTuple):
    """Runs of letters and digits; any other character but a space is a word by itself."""

    text: np.ndarray
    start: np.ndarray
    end: np.ndarray
    hash: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        codes = np.frombuffer(" ".join(texts).encode("utf-32-le"), np.uint32)
        kinds = _character_kinds()[codes]
        is_letter = np.pad(kinds == _LETTER, 1)
        joined = is_letter[:-1] & is_letter[1:]
        starts = np.flatnonzero((kinds != _SPACE) & ~joined[:-1])
        lengths = np.flatnonzero((kinds != _SPACE) & ~joined[1:]) + 1 - starts
        words, places = expand(starts, lengths)
        characters = scramble((places - starts[words]) << 32 | codes[places])
        hashes = np.add.reduceat(characters, np.cumsum(lengths) - lengths)
        text_starts = np.cumsum([0, *(len(text) + 1 for text in texts)])
        owners = np.searchsorted(text_starts, starts, side="right") - 1
        starts -= text_starts[owners]
        return cls(owners, starts, starts + lengths, hashes)

    def extend(self, first: np.ndarray, hashes: np.ndarray, depth: int) -> tuple[np.ndarray, ...]:
        """Adds the next word to each phrase of `depth` words, and drops those that have none."""
        following = (first + depth).clip(max=len(self.text) - 1)
        goes_on = (following == first + depth) & (self.text[following] == self.text[first])
        return first[goes_on], scramble(hashes[goes_on]) + self.hash[following[goes_on]]


def name_hashes(names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each name's hash, which ignores spacing, and the hashes of all of their first words."""
    words, whole = _Words.of(names), np.zeros(len(names), np.uint64)
    first = np.flatnonzero(opens_run(words.text))
    hashes, depth, prefixes = words.hash[first], 1, [whole[:0]]
    while len(first):
        whole[words.text[first]] = hashes
        prefixes.append(hashes)
        first, hashes = words.extend(first, hashes, depth)
        depth += 1
    return whole, distinct(np.concatenate(prefixes))


@dataclass(frozen=True)
class NameIndex:
    prefixes: np.ndarray
    """Sorted hashes."""
    names: np.ndarray
    """For each prefix, its number as a name, if it is a whole one."""

    @classmethod
    def build(cls, names: np.ndarray, prefixes: np.ndarray) -> tuple[Self, np.ndarray]:
        """From `name_hashes`, the index and each name's number."""
        whole, keys = distinct(names), distinct(np.concatenate([names, prefixes]))
        name_of_prefix = np.full(len(keys), _NOT_A_NAME, np.int32)
        name_of_prefix[np.searchsorted(keys, whole)] = np.arange(len(whole))
        return cls(keys, name_of_prefix), look_up(whole, names)[1]

    def linked(self, pages: Sequence[str]) -> np.ndarray:
        """Each page's number as a title, else as a name with or without its capital, else -1."""
        numbers = np.full(len(pages), _NOT_A_NAME)
        lowered = [page[:1].lower() + page[1:] for page in pages]
        for hashes in name_hashes(lowered)[0], name_hashes(pages)[0], text_hashes(pages):
            found, places = look_up(self.prefixes, hashes)
            numbers[found] = np.where(self.names[places] < 0, numbers[found], self.names[places])
        return numbers

    def find(self, texts: Sequence[str]) -> Mentions:
        """Case matters, and a name inside a longer one is not a mention."""
        words = _Words.of(texts)
        name_at = np.full(len(words.text), _NOT_A_NAME)
        last_word = np.zeros_like(name_at)
        first, hashes = np.arange(len(words.text)), words.hash
        for depth in count(1):
            found, places = look_up(self.prefixes, hashes)
            first, hashes, names = first[found], hashes[found], self.names[places]
            if not len(first):
                break
            whole = first[names != _NOT_A_NAME]
            name_at[whole], last_word[whole] = names[names != _NOT_A_NAME], whole + depth - 1
            first, hashes = words.extend(first, hashes, depth)
        first = np.flatnonzero(name_at != _NOT_A_NAME)
        first = first[opens_run(np.maximum.accumulate(last_word[first]))]
        ends = words.end[last_word[first]]
        return Mentions(words.text[first], words.start[first], ends, name_at[first])


@cache
def _character_kinds() -> np.ndarray:
    categories = np.array([unicodedata.category(chr(code)) for code in range(0x32400)], "U1")
    kinds = np.full(sys.maxunicode + 1, _ALONE, np.uint8)
    kinds[np.flatnonzero(np.isin(categories, ["L", "M", "N"]))] = _LETTER
    for start, end in _UNSPACED:
        kinds[start:end] = _ALONE
    kinds[[*np.flatnonzero(categories == "Z"), *b"\t\n\v\f\r"]] = _SPACE
    return kinds
