"""The command line. Commands import what they need, so that help and typos answer at once."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from kshot import model_commands
from kshot.configs.errors import InputError
from kshot.configs.loading import MethodSettings, load_settings, parse_overrides

SAMPLE = Path(__file__).parent / "sample"
_SAMPLE_FILES = {
    "corpus.documents": SAMPLE / "documents.jsonl",
    "corpus.triples": SAMPLE / "triples.tsv",
    "corpus.entities": SAMPLE / "entities.tsv",
    "descriptions": SAMPLE / "descriptions.json",
    "train": SAMPLE / "train*",
    "support": SAMPLE / "relations.md",
    "test": SAMPLE / "test.json",
}
_RECIPE_COMMANDS = {
    "run": "Run every stage for which the recipe has inputs.",
    "prepare": "Align a corpus with a knowledge graph, into shards.",
    "pretrain": "Pre-train an encoder on the shards.",
    "finetune": "Fine-tune on labelled examples, and score the test file.",
    "tune": "Search the keys in tune.space on dev, and run the best.",
}

app = typer.Typer(
    help="Train relation extractors and text classifiers from a handful of examples.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Recipe = Annotated[str, typer.Argument(help="A YAML file, or a built-in name such as lpd.")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...")]
Address = Annotated[
    str, typer.Option(envvar="RAY_API_SERVER_ADDRESS", help="The dashboard: http://HEAD:8265.")
]


@app.command()
def demo(overrides: Overrides = None) -> None:
    """Run the whole relation pipeline on the bundled sample."""
    _run(*_parse(["demo", *(overrides or [])]))


def _recipe_command(name: str) -> Callable[..., None]:
    def command(recipe: Recipe, overrides: Overrides = None) -> None:
        _run(*_parse([name, recipe, *(overrides or [])]))

    return command


for _name, _help in _RECIPE_COMMANDS.items():
    app.command(_name, help=_help)(_recipe_command(_name))


@app.command()
def submit(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND RECIPE [KEY=VALUE]...")],
    address: Address,
    detach: Annotated[bool, typer.Option("--detach", help="Print the job's id, and exit.")] = False,
) -> None:
    """Run one of the commands above on a Ray cluster, and follow its log."""
    name, settings = _parse(command)

    from kshot import submission

    raise typer.Exit(submission.submit(address, name, settings, detach))


@app.command()
def jobs(address: Address) -> None:
    """List the cluster's kshot jobs."""
    from kshot.cluster.jobs import jobs_at

    with jobs_at(address) as cluster:
        for job in cluster.list():
            print(f"{job.id}  {job.status:9}  {job.started}  {job.command:8}  {job.output}")


@app.command()
def attach(job: str, address: Address) -> None:
    """Follow a job's log from its start, and exit with its status."""
    from kshot.cluster.jobs import jobs_at
    from kshot.submission import follow

    with jobs_at(address) as cluster:
        status = follow(cluster, job)
    raise typer.Exit(status)


@app.command()
def stop(job: str, address: Address) -> None:
    """Stop a job. Submitting it again resumes it."""
    from kshot.cluster.jobs import jobs_at

    with jobs_at(address) as cluster:
        cluster.stop(job)


app.add_typer(model_commands.app)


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


def _parse(words: list[str]) -> tuple[str, MethodSettings]:
    """A command that takes a recipe, and its settings."""
    name, *arguments = words
    if name == "demo":
        return "run", load_settings("demo", _SAMPLE_FILES | parse_overrides(arguments))
    if name not in _RECIPE_COMMANDS or not arguments:
        raise InputError(f"expected demo, or one of {', '.join(_RECIPE_COMMANDS)} and a recipe")
    return name, load_settings(arguments[0], parse_overrides(arguments[1:]))


def _run(command: str, settings: MethodSettings) -> None:
    from kshot.evaluation import describe_run
    from kshot.pipeline import run_stages
    from kshot.tuning.splits import run_searches

    goal = None if command == "run" else command
    for line in describe_run(
        run_searches(settings) if goal == "tune" else run_stages(settings, goal)
    ):
        print(line)


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        app()
    except (InputError, OSError) as error:
        print(f"kshot: {error}", file=sys.stderr)
        sys.exit(2)
