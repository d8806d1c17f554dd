"""Telling the user what an extraction could not read."""

from collections import Counter

from kshot.console import note
from kshot.data_pipeline.extraction.candidates import MAX_PAIRS_PER_SENTENCE


def note_losses(counts: Counter[str]) -> None:
    if crowded := counts["crowded"]:
        note(
            f"in {crowded:,} sentences, only the closest {MAX_PAIRS_PER_SENTENCE:,} pairs were read"
        )
    if shortened := counts["shortened"]:
        note(f"{shortened:,} pairs lost context to the length limit")
    seen, wanted = (
        {name.removeprefix(kind) for name in counts if name.startswith(kind)}
        for kind in ("type/", "wanted/")
    )
    if seen and (missing := sorted(wanted - seen)):
        note(f"no mention has the type {', '.join(missing)}; they have {', '.join(sorted(seen))}")
