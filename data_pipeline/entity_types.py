"""The usual types of entity, which taggers and people spell in many ways."""

_SPELLINGS = {
    "per": ("person", "people", "human"),
    "org": ("organisation", "organization", "company"),
    "loc": ("location", "place", "gpe"),
    "misc": ("miscellaneous",),
}
_USUAL = {each: kind for kind, others in _SPELLINGS.items() for each in (kind, *others)}


def plain_type(kind: str) -> str:
    return _USUAL.get(kind.casefold(), kind.casefold())


def is_usual_type(kind: str) -> bool:
    return kind.casefold() in _USUAL
