"""`kshot inspect`: shards, a model or a run, for a person to read."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from kshot.configs.errors import InputError
from kshot.configs.loading import load_settings
from kshot.data_pipeline.corpus.shards import MANIFEST, Shards
from kshot.data_pipeline.records import Example, Text
from kshot.data_pipeline.relations.encoding import RelationEncoding
from kshot.data_pipeline.relations.episodes import ExamplePool
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import load_tokenizer
from kshot.evaluation import describe_run
from kshot.pipeline import CONFIG
from kshot.relations.labelled import all_examples
from kshot.stage import METRICS
from kshot.texts.prediction import load_text_model, texts_for
from kshot.trainer.cards import RELATIONS, Card, ProbeCard, PromptCard, RelationCard, read_card

_SHOWN = 3
_SOME_TEXTS = ("The parcel came a week late.", "It was not on time.")
_SOME_EXAMPLE = Example("Marie Curie was born in Warsaw.", (0, 11), (24, 30), "place of birth")


def inspect_path(path: str, data: str | None, text: Sequence[str] | None) -> Iterator[str]:
    folder = Location.of(path)
    if (folder / CONFIG).exists():
        yield from _run(folder, data, text)
    elif (folder / MANIFEST).exists():
        yield from _shards(Shards.open(folder))
    elif card := read_card(folder):
        yield from _model(folder, card, data, text)
    else:
        raise InputError(f"{folder} is not a run, a model or a folder of shards")


def _run(folder: Location, data: str | None, text: Sequence[str] | None) -> Iterator[str]:
    with tempfile.NamedTemporaryFile() as recipe:
        Path(recipe.name).write_bytes((folder / CONFIG).read())
        settings = load_settings(recipe.name, {})
    yield f"A run of {settings.method} from {settings.model}"
    if (folder / METRICS).exists():
        yield from describe_run((folder / METRICS).read_json())
    if (folder / "shards" / MANIFEST).exists():
        yield from _shards(Shards.open(folder / "shards"))
    files = [
        file for file in (settings.train, settings.test) if file and Location.of(file).exists()
    ]
    for model in folder / "model", folder / "encoder":
        if card := read_card(model):
            yield from _model(model, card, data or next(iter(files), None), text)
            return


def _shards(shards: Shards) -> Iterator[str]:
    manifest = shards.manifest
    yield f"{manifest.examples:,} examples in {len(manifest.shards)} shard(s)"
    yield f"Tokenizer: {manifest.tokenizer.name}"
    for title, counts in {
        "Read": manifest.counts,
        "Dropped": manifest.drops,
        "Kept": manifest.relations,
    }.items():
        yield title
        yield from (f"  {count:12,}  {name}" for name, count in counts.items())
    yield "Examples, as [head] and {tail}"
    examples = shards.examples(manifest.shards[0], manifest.shards[0].blocks[0])
    one_of_each = {example.relation: example for example in examples}
    yield from (
        f"  {name}: {_quoted(each.marked())}" for name, each in list(one_of_each.items())[:10]
    )


def _model(
    folder: Location, card: Card, data: str | None, text: Sequence[str] | None
) -> Iterator[str]:
    if isinstance(card, RelationCard):
        if text:
            raise InputError("a relation model needs marked entities: give --data, not --text")
        yield from _relation_model(folder, card, data)
    else:
        yield from _text_model(folder, card, data, text)


def _relation_model(folder: Location, card: RelationCard, data: str | None) -> Iterator[str]:
    yield f"Relations: {len(card.pretrained_on)} pre-trained, {len(card.finetuned_on)} fine-tuned"
    if (folder / RELATIONS).exists():
        from kshot.trainer.extraction.relation_set import RelationSet

        yield "Saved to extract"
        for relation in RelationSet.load(folder / RELATIONS).relations:
            yield f"  {_quoted(relation.label)}, from {len(relation.examples)} example(s)"
    examples = all_examples(data)[:_SHOWN] if data else [_SOME_EXAMPLE]
    tokenizer = load_tokenizer(folder)
    encoding = RelationEncoding(tokenizer, card.max_length, card.markers)
    pool = ExamplePool(examples, encoding, card.descriptions, card.method)
    for index, example in enumerate(examples):
        yield f"{_quoted(example.marked())} ({example.relation})"
        for role, prompted in {"support": True, "query": False}.items():
            yield _tokens(role, tokenizer.convert_ids_to_tokens(pool.encode(index, prompted).ids))


def _text_model(
    folder: Location, card: PromptCard | ProbeCard, data: str | None, text: Sequence[str] | None
) -> Iterator[str]:
    if isinstance(card, PromptCard):
        yield f"Template: {card.prompt.template or 'none; an ordinary classification head'}"
        yield f"Label words: {_quoted(card.prompt.words)}"
        yield f"Demonstrations: {card.demonstrations.mode}; models voting: {card.members + 1}"
    else:
        yield f"Labels: {_quoted(card.labels)}"
        yield f"Views, by weight: {_quoted(card.weights)}"
    if text or not data:
        texts = [Text(tuple(text or _SOME_TEXTS[: card.parts]), origin="--text")]
    else:
        texts = texts_for(card, data, {}, labelled=False)[:_SHOWN]
    model = load_text_model(folder, "auto")
    for example in texts:
        yield " | ".join(map(_quoted, example.parts))
        yield from (_tokens(name, tokens) for name, tokens in model.tokens(example).items())


def _tokens(name: str, tokens: Sequence[str]) -> str:
    return f"  {name}, {len(tokens)} tokens: {' '.join(tokens)}"


def _quoted(value: object) -> str:
    """As JSON, so that a text cannot send control codes to the terminal."""
    return json.dumps(value, ensure_ascii=False)
