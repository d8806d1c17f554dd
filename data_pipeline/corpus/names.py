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

from kshot.data_pipeline.corpus.arrays import expand, look_up, opens_run, scramble

_SPACE, _LETTER, _ALONE = range(3)
_NOT_A_NAME = -1
_NAMES_AT_ONCE = 100_000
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


@dataclass(frozen=True)
class NameIndex:
    prefixes: np.ndarray
    """Sorted hashes."""
    names: np.ndarray
    """For each prefix, its number as a name, if it is a whole one."""

    @classmethod
    def build(cls, names: Sequence[str]) -> tuple[Self, np.ndarray]:
        """The index and each name's number. Names that differ only in spaces share a number."""
        whole = np.zeros(len(names), np.uint64)
        prefixes = [whole]
        for offset in range(0, len(names), _NAMES_AT_ONCE):
            words = _Words.of(names[offset : offset + _NAMES_AT_ONCE])
            first = np.flatnonzero(opens_run(words.text))
            hashes, depth = words.hash[first], 1
            while len(first):
                whole[offset + words.text[first]] = hashes
                prefixes.append(hashes)
                first, hashes = words.extend(first, hashes, depth)
                depth += 1
        distinct, numbers = np.unique(whole, return_inverse=True)
        keys = np.sort(np.concatenate(prefixes))
        keys = keys[opens_run(keys)]
        name_of_prefix = np.full(len(keys), _NOT_A_NAME, np.int32)
        name_of_prefix[np.searchsorted(keys, distinct)] = np.arange(len(distinct))
        return cls(keys, name_of_prefix), numbers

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
