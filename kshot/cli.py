"""The command line. Commands import what they need, so that help and typos answer at once."""

import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from kshot.configs.errors import InputError
from kshot.configs.loading import load_settings, parse_overrides
from kshot.configs.schema import Precision

SAMPLE = Path(__file__).parent / "sample"

app = typer.Typer(
    help="Train relation extractors and text classifiers from a handful of examples.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Recipe = Annotated[str, typer.Argument(help="A YAML file, or a built-in name such as lpd.")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...")]
ColumnKeys = Annotated[list[str] | None, typer.Argument(metavar="[columns.KEY=VALUE]...")]
Model = Annotated[str, typer.Argument(help="A model folder, or a name on the Hugging Face hub.")]
NewFile = Annotated[str | None, typer.Option(help="A new file; by default, standard output.")]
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
    columns: ColumnKeys = None,
    way: int = 5,
    shot: int = 1,
    queries: Annotated[int, typer.Option(help="Per relation and episode.")] = 1,
    episodes: int = 10_000,
    descriptions: Descriptions = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    precision: Precision = "auto",
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score a classifier on labelled texts, or a relation model on N-way K-shot episodes."""
    from kshot import evaluation

    scores = evaluation.evaluate(
        model,
        data,
        way=way,
        shot=shot,
        queries=queries,
        episodes=episodes,
        descriptions=descriptions,
        columns=_columns(columns),
        seed=seed,
        precision=precision,
    )
    print(json.dumps(scores) if as_json else evaluation.describe(scores))


@app.command()
def predict(
    model: Model,
    texts: Annotated[str, typer.Argument(help="CSV, TSV, JSON Lines, or .txt with a text a line.")],
    columns: ColumnKeys = None,
    output: NewFile = None,
    precision: Precision = "auto",
) -> None:
    """Classify texts, into JSON Lines."""
    from kshot.texts.prediction import predict_file

    _emit(output, lambda: predict_file(model, texts, _columns(columns), precision))


@app.command()
def leaderboard(
    model: Model,
    episodes: Annotated[str, typer.Argument(help="FewRel's leaderboard input.")],
    output: NewFile = None,
    descriptions: Descriptions = None,
    precision: Precision = "auto",
) -> None:
    """Turn FewRel's leaderboard input into its submission file."""
    from kshot.relations.evaluation import answer_leaderboard

    _emit(output, lambda: [answer_leaderboard(model, episodes, descriptions, precision)])


@app.command()
def split(
    recipe: Recipe,
    data: Annotated[str, typer.Argument(help="A whole training set, as CSV or TSV.")],
    output: Annotated[str, typer.Argument(help="Gets a folder SHOTS-SEED for each seed.")],
    shots: Annotated[int, typer.Option(min=1)] = 16,
    dev_shots: Annotated[int | None, typer.Option(min=1, help="By default, as --shots.")] = None,
    seed: Annotated[
        list[int] | None, typer.Option(min=0, help="By default, LM-BFF's five.")
    ] = None,
) -> None:
    """Draw K-shot training and dev sets, as LM-BFF did."""
    from kshot.texts.splitting import SEEDS, write_splits

    write_splits(recipe, data, output, shots, dev_shots or shots, seed or SEEDS)


@app.command()
def inspect(
    path: Annotated[str, typer.Argument(help="A run, a model or shards.")],
    data: Annotated[str | None, typer.Option(help="Show the first examples of this file.")] = None,
    text: Annotated[list[str] | None, typer.Option(help="Show this; twice for a pair.")] = None,
) -> None:
    """Show what a folder holds, and the exact tokens that its model sees."""
    from kshot.inspection import inspect_path

    for line in inspect_path(path, data, text):
        print(line)


def _run(recipe: str, overrides: dict[str, Any], stage: str | None) -> None:
    settings = load_settings(recipe, overrides)

    from kshot.evaluation import describe_run
    from kshot.pipeline import run_stages

    for line in describe_run(run_stages(settings, stage)):
        print(line)


def _columns(arguments: list[str] | None) -> dict[str, Any]:
    return {k.removeprefix("columns."): v for k, v in parse_overrides(arguments or []).items()}


def _emit(output: str | None, compute: Callable[[], Iterable[object]]) -> None:
    """Writes JSON Lines to standard output, or to a file that appears only once it is whole."""
    from kshot.data_pipeline.storage import Location

    target = Location.of(output) if output else None
    if target and target.exists():
        raise InputError(f"{target} exists; remove it, or choose another --output")
    if target:
        target.parent.make_folder()
    lines = (json.dumps(value, ensure_ascii=False) + "\n" for value in compute())
    if target:
        target.write("".join(lines).encode())
    else:
        sys.stdout.writelines(lines)


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        app()
    except (InputError, OSError) as error:
        print(f"kshot: {error}", file=sys.stderr)
        sys.exit(2)
