"""The one way in which texts, a template and demonstrations become ids.

[CLS] query's template [SEP] demonstration's template [SEP] ...
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from kshot.configs.errors import InputError
from kshot.data_pipeline.batches import Encoded, share
from kshot.data_pipeline.prompts.templates import Piece, Slot, Special, slots_in
from kshot.data_pipeline.records import Text
from kshot.data_pipeline.tokenization import TextOnly

if TYPE_CHECKING:
    from transformers import TokenizersBackend


class Filled(NamedTuple):
    """An example's ids for each of the template's slots."""

    slots: list[list[int]]
    was_cut: bool = False

    @property
    def length(self) -> int:
        return sum(map(len, self.slots))


class PromptEncoding:
    def __init__(self, tokenizer: TokenizersBackend, pieces: list[Piece], max_length: int) -> None:
        self._tokenizer = TextOnly.of(tokenizer)
        self._cls: int = tokenizer.cls_token_id
        self._sep: int = tokenizer.sep_token_id
        self._mask: int = tokenizer.mask_token_id
        self._unknown: int | None = tokenizer.unk_token_id
        self._slots = slots_in(pieces)
        self._pieces = [self._fixed_ids(piece) for piece in (*pieces, Special.sep)]
        self.template_length = sum(len(piece) for piece in self._pieces if piece is not None)
        self.text_room = max_length - 1 - self.template_length
        if self.text_room < len(self._slots):
            raise InputError(f"the template leaves no room for text in {max_length} tokens")

    def word_id(self, word: str) -> int:
        """A label word carries its space, unless it starts like a symbol, as in LM-BFF."""
        ids = self._tokenizer(word if word.startswith(tuple("<[.,")) else f" {word}")
        if len(ids) != 1 or ids[0] == self._unknown:
            raise InputError(
                f"the label word '{word}' is not one token of the model; choose another"
            )
        return ids[0]

    def tokenize(
        self, texts: Sequence[Text], limits: tuple[int | None, int | None] = (None, None)
    ) -> list[Filled]:
        """`limits` are the most tokens to keep of the first text and of the second."""
        columns = [self._tokenizer.ids([slot.fill(t.parts) for t in texts]) for slot in self._slots]
        rows = []
        for whole in zip(*columns, strict=True):
            kept = [ids[: limits[slot.text]] for ids, slot in zip(whole, self._slots, strict=True)]
            rows.append(Filled(kept, kept != list(whole)))
        return rows

    def demonstration(self, filled: Filled, word: int, length: int) -> list[int]:
        """The template with a label word for its mask, or nothing if no text fits in `length`."""
        room = length - self.template_length
        if room < len(filled.slots):
            return []
        return [word if token == self._mask else token for token in self._render(filled, room)]

    def encode(
        self, filled: Filled, before: Sequence[int] = (), after: Sequence[int] = ()
    ) -> Encoded:
        """The readout is the masks' places, or else that of `[CLS]`."""
        ids = [self._cls, *before, *self._render(filled, self.text_room), *after]
        masks = tuple(place for place, token in enumerate(ids) if token == self._mask)
        shortened = filled.was_cut or filled.length > self.text_room
        return Encoded(ids, masks or (0,), shortened, first_segment=ids.index(self._sep) + 1)

    def windows(self, filled: Filled) -> list[Encoded]:
        """The template with run after run of each text that is too long, so that none is lost."""
        rooms = list(map(len, _trimmed(filled.slots, self.text_room)))
        texts = list(zip(filled.slots, rooms, strict=True))
        count = max((math.ceil(len(ids) / room) for ids, room in texts if ids), default=1)

        def run(ids: list[int], room: int, number: int) -> list[int]:
            part = share(len(ids), number, count)
            return ids if len(ids) <= room else ids[part.start : part.stop]

        return [self.encode(Filled([run(*text, n) for text in texts])) for n in range(count)]

    def _render(self, filled: Filled, room: int) -> list[int]:
        texts = iter(_trimmed(filled.slots, room))
        return [
            token for piece in self._pieces for token in (next(texts) if piece is None else piece)
        ]

    def _fixed_ids(self, piece: Piece) -> list[int] | None:
        if isinstance(piece, Slot):
            return None
        if isinstance(piece, Special):
            return [self._mask if piece is Special.mask else self._sep]
        return self._tokenizer(piece)


def _trimmed(texts: list[list[int]], room: int) -> list[list[int]]:
    """The longest texts lose their ends."""
    trimmed = list(texts)
    for done, place in enumerate(sorted(range(len(texts)), key=lambda place: len(texts[place]))):
        trimmed[place] = texts[place][: room // (len(texts) - done)]
        room -= len(trimmed[place])
    return trimmed
