"""Telling the user what an extraction could not read."""

from collections import Counter
from collections.abc import Iterable

from kshot.console import note
from kshot.data_pipeline.entity_types import is_usual_type, plain_type
from kshot.data_pipeline.extraction.candidates import MAX_PAIRS_PER_SENTENCE
from kshot.data_pipeline.records import Relation


def note_losses(counts: Counter[str], relations: Iterable[Relation]) -> None:
    if crowded := counts["crowded"]:
        note(
            f"in {crowded:,} sentences, only the closest {MAX_PAIRS_PER_SENTENCE:,} pairs were read"
        )
    if shortened := counts["shortened"]:
        note(f"{shortened:,} pairs lost context to the length limit")
    seen = {name.removeprefix("type/") for name in counts if name.startswith("type/")}
    wanted = {plain_type(kind) for each in relations for kind in each.head_types + each.tail_types}
    if all(map(is_usual_type, seen)):  # then a text may simply name no person, or no place
        wanted = {kind for kind in wanted if not is_usual_type(kind)}
    if seen and (missing := sorted(wanted - seen)):
        note(f"no mention has the type {', '.join(missing)}; they have {', '.join(sorted(seen))}")
