"""Templates such as `{text} It was {mask}.`, and LM-BFF's own notation for them."""

import re
import string
from enum import Enum
from typing import NamedTuple

from kshot.configs.errors import InputError

_TEXTS = ("text", "text2")
_EDITS = {
    "lower": lambda text: text[:1].lower() + text[1:],
    "upper": lambda text: text[:1].upper() + text[1:],
    "chop": lambda text: text[:-1],
}
_STARRED_TEXT = re.compile(r"(\+?)sent([lu]?)(-?)_(\d+)")


class Special(Enum):
    mask = "mask"
    sep = "sep"


class Slot(NamedTuple):
    """A place for one of the example's texts."""

    text: int
    edits: tuple[str, ...] = ()
    after_space: bool = False

    def fill(self, parts: tuple[str, ...]) -> str:
        text = parts[self.text]
        for edit in self.edits:
            text = _EDITS[edit](text)
        return " " * self.after_space + text


Piece = str | Slot | Special


def parse_template(template: str) -> list[Piece]:
    """The opening and closing special tokens are implied. Users' text is never parsed."""
    try:
        fields = list(string.Formatter().parse(readable(template)))
    except ValueError as error:
        raise InputError(f"template '{template}': {error}; write a brace as {{{{ or }}}}") from None
    pieces: list[Piece] = []
    literal = ""
    for text, name, spec, _ in fields:
        literal += text
        if name is None:
            continue
        # A space belongs to the word after it, as the tokenizer saw in pre-training.
        pieces.append(literal.rstrip(" "))
        edits = tuple(spec.split(",")) if spec else ()
        if name in _TEXTS and _EDITS.keys() >= set(edits):
            pieces.append(Slot(_TEXTS.index(name), edits, literal.endswith(" ")))
        elif name in Special.__members__ and not edits:
            pieces.append(Special[name])
        else:
            raise InputError(
                f"template '{template}': the fields are {{text}}, {{text2}}, {{mask}} and {{sep}}, "
                f"and a text takes {', '.join(_EDITS)}, as in {{text:chop,lower}}"
            )
        literal = ""
    pieces = [piece for piece in (*pieces, literal) if piece != ""]
    if pieces.count(Special.mask) != 1 or 0 not in {slot.text for slot in slots_in(pieces)}:
        raise InputError(f"template '{template}' needs {{text}} and exactly one {{mask}}")
    return pieces


def slots_in(pieces: list[Piece]) -> list[Slot]:
    return [piece for piece in pieces if isinstance(piece, Slot)]


def texts_taken(pieces: list[Piece]) -> int:
    return max(slot.text for slot in slots_in(pieces)) + 1


def escaped(literal: str) -> str:
    return literal.replace("{", "{{").replace("}", "}}")


def readable(template: str) -> str:
    """Translates `*cls**sent_0*_It_was*mask*.*sep+*`, and leaves any other template as it is."""
    if "*mask*" not in template:
        return template
    pieces = [piece for piece in template.strip().split("*") if piece and piece != "cls"]
    if pieces[-1] in ("sep", "sep+"):
        pieces.pop()
    return "".join(_translated(piece, template) for piece in pieces).removeprefix(
        " " * (pieces[0] == "mask")
    )


def _translated(piece: str, template: str) -> str:
    if special := {"mask": " {mask}", "sep": "{sep}", "sep+": "{sep}"}.get(piece):
        return special
    text = _STARRED_TEXT.fullmatch(piece)
    if re.fullmatch(r"labelx?_\d+", piece) or (text and int(text[4]) >= len(_TEXTS)):
        raise InputError(
            f"template '{template}' spells out demonstrations; "
            "give the query's part alone, and set demonstrations.mode"
        )
    if not text:
        return escaped(piece.replace("_", " "))
    plus, case, minus, index = text.groups()
    edits = ",".join({"l": "lower", "u": "upper", "-": "chop"}[mark] for mark in case + minus)
    return f"{' ' * len(plus)}{{{_TEXTS[int(index)]}{':' * bool(edits)}{edits}}}"
