"""The commands that use a saved model. Like the others, they import what they need."""

import json
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Annotated, Any, TextIO, cast

import typer

from kshot.configs.loading import parse_overrides
from kshot.configs.schema import Precision

app = typer.Typer()

ColumnKeys = Annotated[list[str] | None, typer.Argument(metavar="[columns.KEY=VALUE]...")]
Model = Annotated[str, typer.Argument(help="A model's folder, such as runs/demo/model.")]
NewFile = Annotated[str | None, typer.Option(help="A new file; by default, standard output.")]
Threshold = Annotated[float | None, typer.Option(help="In place of the model's own.")]
Support = Annotated[str | None, typer.Option(help="Relations, in place of the model's own.")]
Descriptions = Annotated[str | None, typer.Option(help="Adds to the model's own descriptions.")]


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
    from kshot.trainer.cards import RelationCard, not_a_model, read_card

    if not isinstance(read_card(Location.of(model)), RelationCard):
        from kshot.texts.prediction import predict_file

        if any([support, entities, ner, threshold, negatives, merge, triples, address]):
            raise not_a_model(Location.of(model), "relation model, as those options need")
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
