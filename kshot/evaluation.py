"""Scoring a saved model of any kind, with no Ray, and saying the scores in words."""

import tempfile
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from kshot.configs.errors import InputError, first_problem
from kshot.configs.relations import Evaluate
from kshot.configs.schema import Precision
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import resolve_model
from kshot.frames import is_frame, save_frame
from kshot.relations.evaluation import evaluate_all_relations, evaluate_episodes
from kshot.texts.prediction import evaluate_file
from kshot.trainer.cards import ProbeCard, PromptCard, read_card

TITLES = {
    "baseline": "Before training",
    "cross_validation": "Leaving each training example out",
    "dev": "Dev",
    "test": "Test",
}


def evaluate(
    model: str | Path,
    data: Any,
    *,
    way: int | Literal["all"] = 5,
    shot: int | None = None,
    queries: int = 1,
    episodes: int = 10_000,
    none_rate: float = 0,
    draws: int = 5,
    threshold: float | None = None,
    descriptions: str | Path | None = None,
    columns: Mapping[str, Any] | None = None,
    seed: int = 0,
    precision: Precision = "auto",
) -> dict[str, Any]:
    """A classifier's scores on labelled texts, or a relation model's on N-way K-shot episodes.

    With `way="all"`, its precision, recall and F1 over all relations at once. `shot` is then 5
    by default, and otherwise 1.
    """
    source = resolve_model(str(model))
    if isinstance(read_card(source), PromptCard | ProbeCard):
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, save_frame(data, Location.of(folder))) if is_frame(data) else data
            return evaluate_file(model, file, columns or {}, precision)
    if way == "all":
        sizes = 5 if shot is None else shot, draws
        return evaluate_all_relations(
            source, data, *sizes, descriptions, seed, precision, threshold
        )
    try:
        shots = [1 if shot is None else shot]
        settings = Evaluate(way=[way], shot=shots, queries=queries, episodes=episodes)
    except ValidationError as error:
        raise InputError(first_problem(error)) from None
    return evaluate_episodes(
        source, data, settings, descriptions, seed, precision, none_rate, threshold
    )


def headline(scores: Mapping[str, Any]) -> dict[str, str]:
    """The figures worth reading first, in points out of 100."""
    if "relations" in scores:
        groups = {f"{name} relations": scores[name] for name in ("seen", "unseen")}
        rows = {"all": scores} | groups | scores["relations"]
        return {name: _found(figures) for name, figures in rows.items() if figures["count"]}
    if "tasks" in scores:
        with_none = f", {scores['none_rate']:.0%} none" if "none_rate" in scores else ""
        return {
            task + with_none: f"{100 * score['accuracy']:.2f} ± {100 * score['interval']:.2f}"
            for task, score in scores["tasks"].items()
        }
    names = [name for name in (scores["metric"], "accuracy", "macro_f1") if name in scores]
    return {name: f"{100 * scores[name]:.2f}" for name in names}


def _found(figures: Mapping[str, float]) -> str:
    f1, interval, precision, recall = (
        100 * figures[k] for k in ("f1", "interval", "precision", "recall")
    )
    found = f"precision {precision:.1f}, recall {recall:.1f} of {figures['count']:,}"
    return f"F1 {f1:.1f} ± {interval:.1f}, {found}"


def caveats(scores: Mapping[str, Any]) -> list[str]:
    seen = {stage: scores.get(f"seen_in_{stage}") for stage in ("pretraining", "finetuning")}
    lines = [f"seen in {stage}: {', '.join(names)}" for stage, names in seen.items() if names]
    overlap = scores.get("also_in", {}).items()
    lines += [f"{count:,} of these examples are also in {file}" for file, count in overlap if count]
    if scores["shortened"]:
        lines.append(f"{scores['shortened']:,} inputs lost context to the length limit")
    return lines


def describe(scores: Mapping[str, Any]) -> str:
    lines = [f"{name}: {figure}" for name, figure in headline(scores).items()]
    return "\n".join(f"  {line}" for line in lines + caveats(scores))


def describe_run(metrics: Mapping[str, Any]) -> Iterator[str]:
    if "splits" in metrics:
        yield from _describe_splits(metrics)
        return
    if search := metrics.get("tune"):
        yield f"Best of {search['trials']} trials\n  dev: {100 * search['dev']:.2f}"
        yield from (f"  {key}={value}" for key, value in search["best"].items())
    for key in filter(metrics.__contains__, TITLES):
        yield f"{TITLES[key]}\n{describe(metrics[key])}"


def _describe_splits(metrics: Mapping[str, Any]) -> Iterator[str]:
    for split, run in metrics["splits"].items():
        yield f"Split {split}"
        yield from (textwrap.indent(part, "  ") for part in describe_run(run))
    if test := metrics.get("test"):
        mean, deviation = 100 * test[test["metric"]], 100 * test["deviation"]
        yield f"Test, over the splits\n  {test['metric']}: {mean:.2f} ({deviation:.2f})"
