"""The steps of `kshot prepare`, on a Ray that is already up."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kshot.cluster import prepare, reading
from kshot.configs.errors import InputError
from kshot.configs.relations import Corpus
from kshot.console import note
from kshot.data_pipeline.corpus.alignment import Aligner, held_out_keys
from kshot.data_pipeline.corpus.graph import Graph
from kshot.data_pipeline.corpus.labelled import labelled_table
from kshot.data_pipeline.corpus.selection import ShardPlan
from kshot.data_pipeline.corpus.shards import MANIFEST, Manifest, ShardWriter, TokenizerEntry
from kshot.data_pipeline.readers import mediawiki
from kshot.data_pipeline.readers.documents import document_parts
from kshot.data_pipeline.readers.files import files_at
from kshot.data_pipeline.readers.graph import Holds, graph_parts
from kshot.data_pipeline.readers.lines import first_text
from kshot.data_pipeline.readers.parts import BROKEN, RECORDS, settle_broken
from kshot.data_pipeline.records import Example
from kshot.data_pipeline.relations.encoding import RelationEncoding
from kshot.data_pipeline.storage import Location
from kshot.relations.labelled import related_examples
from kshot.trainer.progress import OnProgress, Progress


class _Found(NamedTuple):
    examples: Any
    """A Ray dataset, not yet computed."""
    relations: list[str]
    descriptions: dict[str, str]
    counts: dict[str, int]


def prepare_shards(
    folder: Location,
    corpus: Corpus,
    evaluation: Sequence[Example],
    encoding: RelationEncoding,
    seed: int,
    on_progress: OnProgress,
) -> Manifest:
    """Neither the relations nor the sentences of `evaluation` get in."""
    excluded = {*corpus.exclude_relations, *(str(example.relation) for example in evaluation)}
    held_out = held_out_keys([example.text for example in evaluation], corpus.language)
    source = _labelled if corpus.examples else partial(_aligned, on_progress=on_progress)
    found = source(corpus, excluded, held_out, seed)
    if unknown := sorted(set(corpus.exclude_relations) - set(found.relations)):
        raise InputError(f"corpus.exclude_relations: there is no '{unknown[0]}' (lists are [a,b])")
    left_out = sorted(excluded.intersection(found.relations))
    if excluded:
        note(f"  {len(left_out)} of {len(excluded)} held-out relations are in the corpus")

    on_progress(Progress("align", 0, None))
    examples, counts = prepare.computed(found.examples)
    _report_broken(counts, "documents", corpus.max_broken)
    counts.update(found.counts)
    if not (aligned := counts.pop("aligned", 0)):
        raise InputError(f"the corpus gives no example: {_why_nothing(counts)}")
    on_progress(Progress("select", 0, None))
    examples, more = prepare.computed(prepare.thinned(examples, aligned, corpus.max_per_pair))
    counts.update(more)

    sizes = len(found.relations), corpus.max_per_relation, corpus.shard_size
    plan = ShardPlan.of(prepare.census(examples), *sizes)
    by_size = sorted(zip(found.relations, plan.kept.tolist(), strict=True), key=lambda r: -r[1])
    relations = {relation: size for relation, size in by_size if size}
    labels = {relation: label for label, relation in enumerate(relations)}
    writer = ShardWriter(folder, encoding, found.relations, labels, seed)

    dropped = sorted(name for name in counts if name.startswith("drops/"))
    drops = {name.removeprefix("drops/"): counts.pop(name) for name in dropped}
    drops["relation_cap"] = counts["pairs"] - sum(drops.values()) - sum(relations.values())
    manifest = Manifest(
        examples=sum(relations.values()),
        counts=dict(sorted(counts.items())),
        drops=drops,
        excluded_relations=left_out,
        relations=relations,
        descriptions={r: found.descriptions[r] for r in relations if r in found.descriptions},
        tokenizer=TokenizerEntry(name=encoding.name, checksum=encoding.checksum),
        shards=prepare.write_shards(examples, plan, writer, on_progress),
    )
    (folder / MANIFEST).write_json(manifest.model_dump())
    return manifest


def _labelled(corpus: Corpus, excluded: set[str], held_out: np.ndarray, seed: int) -> _Found:
    examples = related_examples(str(corpus.examples))
    relations = sorted({str(example.relation) for example in examples})
    table = labelled_table(examples, relations, excluded, held_out, seed)
    return _Found(reading.from_table(table), relations, {}, {})


def _aligned(
    corpus: Corpus, excluded: set[str], held_out: np.ndarray, seed: int, on_progress: OnProgress
) -> _Found:
    documents, triples, entities = (
        files_at(Location.of(path)) if path else []
        for path in (corpus.documents, corpus.triples, corpus.entities)
    )
    read = partial(graph_parts, language=corpus.language)
    holds: Holds = "triples" if entities else "triples of names"
    dumps = [f for f in documents if ".xml" in f.name.lower() and mediawiki.is_dump(first_text(f))]
    sources: dict[str, list[reading.Cut]] = {
        "triples": [partial(read, file, holds) for file in triples],
        "entities": [partial(read, file, "entities") for file in entities if file not in triples],
        "redirects": [partial(mediawiki.redirect_parts, file) for file in dumps],
    }
    pieces, counts = [], Counter[str]()
    for kind in filter(sources.get, sources):
        pieces += (found := reading.read_pieces(sources[kind], on_progress))
        counts += _report_broken(
            sum((piece.counts for piece in found), Counter()), kind, corpus.max_broken
        )
    graph = Graph.build(pieces, excluded)

    cuts: list[reading.Cut] = [partial(document_parts, file, corpus.text) for file in documents]
    examples = reading.aligned_documents(cuts, Aligner(graph, held_out, corpus.language, seed))
    return _Found(examples, graph.relations, graph.descriptions, graph.counts | counts)


def _report_broken(counts: Counter[str], kind: str, max_share: float) -> Counter[str]:
    """Leaves only their number in `counts`."""
    shown, broken = settle_broken(counts, max_share), counts[BROKEN]
    for name in [name for name in counts if name.partition("/")[0] in (BROKEN, RECORDS)]:
        del counts[name]
    if broken:
        counts[f"broken_{kind}"] = broken
        note("\n    ".join([f"  skipped {broken:,} broken {kind}, such as", *shown]))
    return counts


def _why_nothing(counts: Counter[str]) -> str:
    drops = [f"{name[6:]} {n:,}" for name, n in counts.items() if name.startswith("drops/") and n]
    if drops:
        return f"all {counts['pairs']:,} pairs were dropped: {', '.join(drops)}"
    if not counts["sentences"]:
        return "it holds no documents with text"
    if counts["sentences"] == counts["sentences_too_long"]:
        return "its sentences are all too long; is corpus.language right?"
    if not counts["mentions"]:
        return (
            f"none of its {counts['sentences']:,} sentences has a name of the graph's "
            f"{counts['entities']:,} entities. Letter case matters; is corpus.entities set?"
        )
    return f"it has {counts['mentions']:,} mentions, but no triple links two in one sentence"
