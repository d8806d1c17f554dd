"""`kshot tune`: one search, or LM-BFF's protocol of one for each split of the data."""

import statistics
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from kshot.configs.errors import InputError
from kshot.configs.loading import MethodSettings, with_absolute_paths, with_values
from kshot.configs.tuning import SPLIT
from kshot.console import note
from kshot.data_pipeline.storage import Location, joined_uri
from kshot.frames import settings_with_frames
from kshot.stage import METRICS
from kshot.tuning.search import search


def tune(
    recipe: str | Path, overrides: Mapping[str, Any] | None = None, **keys: Any
) -> dict[str, Any]:
    """As `kshot tune`, and returns the metrics."""
    return run_searches(settings_with_frames(recipe, {**(overrides or {}), **keys}))


def run_searches(settings: MethodSettings) -> dict[str, Any]:
    settings = with_absolute_paths(settings)
    splits, by_split = settings.tune.splits, {}
    if not settings.tune.space and not splits:
        raise InputError("nothing to search: add a key, such as tune.space.finetune.lr=[1e-5,2e-5]")
    if SPLIT in str(settings.train) and not splits:
        raise InputError(f"train holds {SPLIT}: also set tune.splits, such as [13,21,42,87,100]")
    with ExitStack() as stack:
        if not splits:
            return search(settings, stack)
        summary = Location.of(settings.output) / METRICS
        if summary.exists() and "splits" not in summary.read_json() and not settings.overwrite:
            raise InputError(f"{summary} exists; choose another output, or add overwrite=true")
        for split in splits:
            note(f"split {split}")
            by_split[str(split)] = search(_on_split(settings, split), stack)
    metrics = {"splits": by_split} | _over_splits(list(by_split.values()))
    summary.write_json(metrics)
    return metrics


def _on_split(settings: MethodSettings, split: int) -> MethodSettings:
    """The split's number is also the seed, as in the paper."""
    files = {"train": settings.train, "dev": settings.dev, "test": settings.test}
    output = joined_uri(settings.output, f"split-{split}")
    values = {key: file and file.replace(SPLIT, str(split)) for key, file in files.items()}
    return with_values(settings, values | {"seed": split, "output": output})


def _over_splits(runs: list[dict[str, Any]]) -> dict[str, Any]:
    """The mean and the population's standard deviation."""
    if "test" not in runs[0]:
        return {}
    metric = runs[0]["test"].get("metric", "accuracy")
    scores = [run["test"][metric] for run in runs]
    mean, deviation = round(statistics.mean(scores), 5), round(statistics.pstdev(scores), 5)
    return {"test": {"metric": metric, metric: mean, "deviation": deviation}}
