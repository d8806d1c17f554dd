"""The aligner's recall and precision on Re-DocRED, with its entities and triples as the graph.

An entity's names are its mentions. Entities of different documents are one if their longest names
are, as they would be in a real graph. Pairs with several relations in the graph are counted apart.

    KSHOT_DATA=... python -m benchmarks.alignment_quality
"""

import os
import re
import sys
from collections import Counter, defaultdict
from itertools import product

from kshot.data_pipeline.corpus.alignment import Aligner, held_out_keys
from kshot.data_pipeline.corpus.graph import Graph
from kshot.data_pipeline.corpus.pieces import Piece
from kshot.data_pipeline.corpus.tables import examples_in
from kshot.data_pipeline.records import Document, Entity, Triple
from kshot.data_pipeline.storage import Location


class Annotated:
    def __init__(self, document):
        sentences = [" ".join(tokens) for tokens in document["sents"]]
        self.text, self.facts = " ".join(sentences), document["labels"]
        self.entities = document["vertexSet"]
        for mention in (mention for entity in self.entities for mention in entity):
            tokens, (start, end) = document["sents"][mention["sent_id"]], mention["pos"]
            before = [*sentences[: mention["sent_id"]], *tokens[:start]]
            mention["name"], first = " ".join(tokens[start:end]), sum(len(x) + 1 for x in before)
            mention["span"] = first, first + len(mention["name"])
        self.ids = [max((m["name"] for m in entity), key=len) for entity in self.entities]

    def records(self):
        for name, entity in zip(self.ids, self.entities, strict=True):
            yield Entity(name, [mention["name"] for mention in entity])
        yield from (Triple(self.ids[f["h"]], f["r"], self.ids[f["t"]]) for f in self.facts)

    def shares_a_sentence(self, head, tail):
        pairs = product(self.entities[head], self.entities[tail])
        return any(one["sent_id"] == other["sent_id"] for one, other in pairs)

    def linked_by(self, example):
        """The pairs of entities whose annotated mentions are exactly the example's spans."""
        for match in re.finditer(re.escape(example["text"]), self.text):
            spans = [
                (match.start() + example[f"{end}_start"], match.start() + example[f"{end}_end"])
                for end in ("head", "tail")
            ]
            yield from product(*map(self._entities_at, spans))

    def _entities_at(self, span):
        return [n for n, entity in enumerate(self.entities) if span in (m["span"] for m in entity)]


def main():
    file = Location.of(os.environ["KSHOT_DATA"]) / "redocred/dev_revised.json.gz"
    documents, counts = list(map(Annotated, file.read_json())), Counter()
    records = [record for document in documents for record in document.records()]
    graph, relations = Graph.build([Piece.of(records)], []), defaultdict(set)
    for head, relation, tail in (record for record in records if isinstance(record, Triple)):
        relations[head, tail].add(relation)
    aligner = Aligner(graph, held_out_keys([], "en"), "en", seed=0)

    for document in documents:
        found, ids = set(), document.ids
        for example in examples_in(aligner([Document(document.text)])).to_pylist():
            relation = graph.relations[example["relation"]]
            pairs = {
                (h, t)
                for h, t in document.linked_by(example)
                if relation in relations[ids[h], ids[t]]
            }
            counts.update(examples=1, right=bool(pairs))
            found |= pairs
        for head, tail in {(fact["h"], fact["t"]) for fact in document.facts}:
            if document.shares_a_sentence(head, tail):
                kind = "single" if len(relations[ids[head], ids[tail]]) == 1 else "several"
                counts.update({kind: 1, f"{kind} found": (head, tail) in found})
    print(
        f"{counts['single found'] / counts['single']:.1%} of {counts['single']:,} pairs are found"
    )
    print(
        f"{counts['right'] / counts['examples']:.1%} of {counts['examples']:,} examples are right"
    )
    print(f"{counts['several']:,} more pairs have several relations, and are dropped")


if __name__ == "__main__":
    if "KSHOT_DATA" not in os.environ:
        sys.exit("skipped: KSHOT_DATA is not set")
    main()
