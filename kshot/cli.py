"""The command line. Commands import what they need, so that help and typos answer at once."""

import json
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, TextIO, cast

import typer

from kshot.configs.errors import InputError
from kshot.configs.loading import MethodSettings, load_settings, parse_overrides
from kshot.configs.schema import Precision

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
ColumnKeys = Annotated[list[str] | None, typer.Argument(metavar="[columns.KEY=VALUE]...")]
Model = Annotated[str, typer.Argument(help="A model folder, or a name on the Hugging Face hub.")]
NewFile = Annotated[str | None, typer.Option(help="A new file; by default, standard output.")]
Address = Annotated[
    str, typer.Option(envvar="RAY_API_SERVER_ADDRESS", help="The dashboard: http://HEAD:8265.")
]
Threshold = Annotated[float | None, typer.Option(help="In place of the model's own.")]
Support = Annotated[str | None, typer.Option(help="Relations, in place of the model's own.")]
Descriptions = Annotated[str | None, typer.Option(help="Adds to the model's own descriptions.")]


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


@app.command()
def evaluate(
    model: Model,
    data: Annotated[str, typer.Argument(help="Labelled examples.")],
    columns: ColumnKeys = None,
    way: Annotated[str, typer.Option(help="Relations in an episode, or all.")] = "5",
    shot: Annotated[int | None, typer.Option(help="By default 1, or 5 with --way all.")] = None,
    queries: Annotated[int, typer.Option(help="Per relation and episode.")] = 1,
    episodes: int = 10_000,
    none_rate: Annotated[float, typer.Option(help="The share of queries that fit none.")] = 0,
    draws: Annotated[int, typer.Option(help="Of supports, with --way all.")] = 5,
    threshold: Threshold = None,
    descriptions: Descriptions = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    precision: Precision = "auto",
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score a classifier on labelled texts, or a relation model on labelled pairs."""
    from kshot import evaluation

    scores = evaluation.evaluate(
        model,
        data,
        way=cast(Any, way.lower()),  # the schema reads a number from it
        shot=shot,
        queries=queries,
        episodes=episodes,
        none_rate=none_rate,
        draws=draws,
        threshold=threshold,
        descriptions=descriptions,
        columns=_columns(columns),
        seed=seed,
        precision=precision,
    )
    print(json.dumps(scores) if as_json else evaluation.describe(scores))


@app.command()
def predict(
    model: Model,
    texts: Annotated[str, typer.Argument(help="Texts to classify, or documents.")],
    columns: ColumnKeys = None,
    output: NewFile = None,
    precision: Precision = "auto",
    support: Support = None,
    entities: Annotated[str | None, typer.Option(help="Names to look for.")] = None,
    ner: Annotated[str | None, typer.Option(help="A model that finds mentions.")] = None,
    language: Annotated[str, typer.Option(help="Whose rules end a sentence.")] = "en",
    threshold: Threshold = None,
    negatives: Annotated[str | None, typer.Option(help="Unrelated pairs, to fit it on.")] = None,
    merge: Annotated[bool, typer.Option("--merge", help="One line for each triple.")] = False,
    triples: Annotated[str | None, typer.Option(help="Merge, and mark what this lacks.")] = None,
    address: Annotated[str | None, typer.Option(help="A Ray cluster to extract on.")] = None,
) -> None:
    """Classify texts, or extract relations from documents, into JSON Lines."""
    from kshot.configs.paths import absolute, absolute_model
    from kshot.data_pipeline.storage import Location
    from kshot.trainer.cards import RelationCard, read_card

    if not isinstance(read_card(Location.of(model)), RelationCard):
        from kshot.texts.prediction import predict_file

        if any([support, entities, ner, threshold, negatives, merge, triples, address]):
            raise InputError(
                f"{model} is not the folder of a relation model, as those options need"
            )
        _emit(output, lambda: predict_file(model, texts, _columns(columns), precision))
        return

    from kshot.data_pipeline.records import Fact
    from kshot.extraction.prediction import Extraction, merged_rows, predict_facts

    extraction = Extraction(
        model=absolute(model),
        support=support and absolute(support),
        negatives=negatives and absolute(negatives),
        threshold=threshold,
        entities=entities and absolute(entities),
        ner=ner and absolute_model(ner),
        language=language,
        precision=precision,
    )
    facts = predict_facts(extraction, Location.of(texts), _columns(columns).get("text"), address)
    rows = merged_rows(facts, extraction, triples) if merge or triples else map(Fact._asdict, facts)
    _emit(output, lambda: rows)


@app.command()
def export(
    model: Model,
    output: Annotated[str, typer.Argument(help="A new .onnx file.")],
    support: Support = None,
) -> None:
    """Export a relation model with its relations to ONNX, and check it."""
    from kshot.extraction.extractor import RelationExtractor

    difference = RelationExtractor.load(model, support, precision="fp32").export(output)
    print(f"{output}: its scores are within {difference:.1g} of the model's")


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


def _columns(arguments: list[str] | None) -> dict[str, Any]:
    return {k.removeprefix("columns."): v for k, v in parse_overrides(arguments or []).items()}


def _emit(output: str | None, compute: Callable[[], Iterable[object]]) -> None:
    """Writes JSON Lines to standard output, or to a file that appears only once it is whole."""
    from kshot.data_pipeline.storage import Location

    with ExitStack() as stack:
        stream: TextIO = sys.stdout
        if output:
            file = stack.enter_context(Location.of(output).creating())
            stream = stack.enter_context(file.open("w", encoding="utf-8"))
        stream.writelines(json.dumps(value, ensure_ascii=False) + "\n" for value in compute())


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        app()
    except (InputError, OSError) as error:
        print(f"kshot: {error}", file=sys.stderr)
        sys.exit(2)
