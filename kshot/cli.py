"""The command line. Commands import what they need, so that help and typos answer at once."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from kshot.configs.errors import InputError
from kshot.configs.loading import load_settings, parse_overrides
from kshot.configs.schema import Precision

SAMPLE = Path(__file__).parent / "sample"

app = typer.Typer(
    help="Train relation extractors from a handful of examples.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Recipe = Annotated[str, typer.Argument(help="A YAML file, or a built-in name such as lpd.")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...")]
Model = Annotated[str, typer.Argument(help="A model folder, or a name on the Hugging Face hub.")]
Descriptions = Annotated[str | None, typer.Option(help="Adds to the model's own descriptions.")]


@app.command()
def demo(overrides: Overrides = None) -> None:
    """Run the whole relation pipeline on the bundled sample."""
    sample = {
        "corpus.documents": SAMPLE / "documents.jsonl",
        "corpus.triples": SAMPLE / "triples.tsv",
        "corpus.entities": SAMPLE / "entities.tsv",
        "descriptions": SAMPLE / "descriptions.json",
        "train": SAMPLE / "train.json",
        "test": SAMPLE / "test.json",
    }
    _run("demo", sample | parse_overrides(overrides or []), None)


def _stage_command(stage: str | None) -> Callable[..., None]:
    def command(recipe: Recipe, overrides: Overrides = None) -> None:
        _run(recipe, parse_overrides(overrides or []), stage)

    return command


app.command("run", help="Run every stage for which the recipe has inputs.")(_stage_command(None))
for _stage, _help in {
    "prepare": "Align a corpus with a knowledge graph, into shards.",
    "pretrain": "Pre-train an encoder on the shards.",
    "finetune": "Fine-tune on labelled examples, and score the test file.",
}.items():
    app.command(_stage, help=_help)(_stage_command(_stage))


@app.command()
def evaluate(
    model: Model,
    data: Annotated[str, typer.Argument(help="Labelled examples.")],
    way: int = 5,
    shot: int = 1,
    queries: Annotated[int, typer.Option(help="Per relation and episode.")] = 1,
    episodes: int = 10_000,
    descriptions: Descriptions = None,
    seed: int = 0,
    precision: Precision = "auto",
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score a model on N-way K-shot episodes."""
    from kshot.relations import evaluation

    scores = evaluation.evaluate(
        model,
        data,
        way=way,
        shot=shot,
        queries=queries,
        episodes=episodes,
        descriptions=descriptions,
        seed=seed,
        precision=precision,
    )
    print(json.dumps(scores) if as_json else evaluation.describe(scores))


@app.command()
def leaderboard(
    model: Model,
    episodes: Annotated[str, typer.Argument(help="FewRel's leaderboard input.")],
    output: Annotated[str | None, typer.Option(help="A new file; else standard output.")] = None,
    descriptions: Descriptions = None,
    precision: Precision = "auto",
) -> None:
    """Turn FewRel's leaderboard input into its submission file."""
    from kshot.data_pipeline.storage import Location
    from kshot.relations.evaluation import answer_leaderboard

    target = Location.of(output) if output else None
    if target and target.exists():
        raise InputError(f"{target} exists; remove it, or choose another --output")
    submission = json.dumps(answer_leaderboard(model, episodes, descriptions, precision))
    if target:
        target.write(submission.encode())
    else:
        print(submission)


def _run(recipe: str, overrides: dict[str, Any], stage: str | None) -> None:
    settings = load_settings(recipe, overrides)

    from kshot.pipeline import run_stages
    from kshot.relations.evaluation import describe

    metrics = run_stages(settings, stage)
    for key, title in {"baseline": "Before training", "test": "After training"}.items():
        if key in metrics:
            print(f"{title}\n{describe(metrics[key])}")


def main() -> None:
    try:
        app()
    except InputError as error:
        print(f"kshot: {error}", file=sys.stderr)
        sys.exit(2)
