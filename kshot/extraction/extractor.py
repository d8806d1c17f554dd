"""`RelationExtractor`: a trained model, and the relations that a user has taught it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from torch import Tensor

from kshot.configs.errors import InputError
from kshot.configs.schema import Precision
from kshot.data_pipeline.readers.relation_file import entity_types, marked_example
from kshot.data_pipeline.readers.support import read_relations
from kshot.data_pipeline.records import Document, Example, Fact, Relation, Wording
from kshot.data_pipeline.relations.negatives import other_pairs
from kshot.data_pipeline.storage import Location
from kshot.extraction.documents import Given, given_documents, in_batches
from kshot.extraction.mentions import Entities, MentionFinder
from kshot.extraction.notes import note_losses
from kshot.trainer.cards import RELATIONS, RelationCard, not_a_model, read_card
from kshot.trainer.encoder import Encoder
from kshot.trainer.extraction.facts import find_facts
from kshot.trainer.extraction.relation_set import RelationSet, weights_checksum
from kshot.trainer.relations.model import RelationModel
from kshot.trainer.relations.vectors import embed_pairs, similarity
from kshot.trainer.world import World

_FALSE_ALARMS = 0.05
_FEWEST_NEGATIVES = 20


class RelationExtractor:
    def __init__(self, model: RelationModel, precision: Precision) -> None:
        self.model, self.precision = model, precision
        self.known = RelationSet(weights_checksum(model.network))

    @classmethod
    def load(
        cls,
        model: str | Path | Location,
        support: str | Path | None = None,
        *,
        precision: Precision = "auto",
    ) -> Self:
        """With the relations of the `support` file, or else those saved with the model."""
        folder = model if isinstance(model, Location) else Location.of(model)
        wanted = wanted_relations(folder, support)
        extractor = cls(RelationModel.load(folder, {}), precision)
        if isinstance(wanted, list):
            for relation in wanted:
                extractor._learn(relation)
        elif wanted.encoder == extractor.known.encoder:
            extractor.known = wanted
        else:
            file = support or folder / RELATIONS
            raise InputError(f"{file} was made by another encoder; add its relations anew")
        return extractor

    def save(self, folder: str | Path) -> None:
        """To a new folder, the model and its relations. To this model's own, the relations."""
        target = Location.of(folder)
        if not target.is_file() and not target.children():
            self.model.save(target)
        elif not read_card(target) or self.known.encoder != weights_checksum(
            RelationModel.load(target, {}).network
        ):
            raise InputError(f"{target} holds something other than this model")
        self.known.save(target / RELATIONS)

    def export(self, file: str | Path) -> float:
        """To ONNX. Returns the most that its scores differ from this model's."""
        from kshot.trainer.extraction.export import export_onnx

        with Location.of(file).creating() as draft:
            return export_onnx(self.model, self.known, self.threshold, draft)

    @property
    def relations(self) -> list[Relation]:
        return self.known.relations

    def add(
        self,
        name: str,
        description: str = "",
        examples: Iterable[str | Example] = (),
        *,
        head: str | Iterable[str] = (),
        tail: str | Iterable[str] = (),
        symmetric: bool = False,
    ) -> Self:
        """Adds or replaces a relation. An example marks its entities: `[Ada] met {Charles}.`

        `head` and `tail` are the types of mention that may take those places.
        """
        wording, types = Wording("", description), (entity_types(head), entity_types(tail))
        self._learn(Relation(name, wording, _examples(examples, name), *types, symmetric))
        return self

    def remove(self, name: str) -> Self:
        if not self.known.entries.pop(name, None):
            raise InputError(f"there is no relation '{name}'")
        return self

    @property
    def threshold(self) -> float:
        """The score that a pair must pass. An `lpd` model gets one from its examples."""
        for threshold in self.known.threshold, self.model.card.extraction_threshold:
            if threshold is not None:
                return threshold
        examples = [example for relation in self.relations for example in relation.examples]
        negatives = [pair for each in examples for pair in (each.reverse(), *other_pairs(each))]
        if not negatives:
            raise InputError("an lpd model needs a threshold, or relations that have examples")
        return self._passed_by(negatives, _FALSE_ALARMS)

    @threshold.setter
    def threshold(self, value: float | None) -> None:
        self.known.threshold = value

    def fit_threshold(
        self, negatives: Iterable[str | Example], false_alarms: float = _FALSE_ALARMS
    ) -> Self:
        """Sets it so that this share of the marked pairs, which have no relation, would pass."""
        examples = _examples(negatives, None)
        if len(examples) < _FEWEST_NEGATIVES:
            raise InputError(
                f"a threshold needs {_FEWEST_NEGATIVES} negatives, not {len(examples)}"
            )
        self.threshold = self._passed_by(examples, false_alarms)
        return self

    def extract(
        self,
        documents: Given | Iterable[Given],
        *,
        entities: Entities | None = None,
        ner: str | Path | None = None,
        language: str = "en",
    ) -> list[Fact]:
        """Mentions are a document's own, or else those of `entities` and of the tagger `ner`."""
        several = [documents] if isinstance(documents, str | dict) else documents
        return list(self.stream(several, entities=entities, ner=ner, language=language))

    def stream(
        self,
        documents: Iterable[Given],
        *,
        entities: Entities | None = None,
        ner: str | Path | None = None,
        language: str = "en",
    ) -> Iterator[Fact]:
        """As `extract`, holding only a few documents at a time."""
        finder, counts = MentionFinder(entities, ner, language, self.precision), Counter[str]()
        threshold = self.threshold
        for batch in in_batches(given_documents(documents)):
            yield from self.facts_in(batch, finder, threshold, counts)
        note_losses(counts, self.relations)

    def facts_in(
        self, batch: list[Document], finder: MentionFinder, threshold: float, counts: Counter[str]
    ) -> list[Fact]:
        sentences = finder.candidates(batch, counts)
        return list(
            find_facts(sentences, partial(self._embed, counts=counts), self.known, threshold)
        )

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder.on_device(self.model.network.requires_grad_(False), self.precision)

    def _embed(self, pairs: Sequence[Example], counts: Counter[str]) -> Tensor:
        sequences = self.model.encoding.bare(pairs)
        counts["shortened"] += sum(sequence.shortened for sequence in sequences)
        return embed_pairs(self._encoder, sequences, World()).cpu()

    def _learn(self, relation: Relation) -> None:
        self.known.entries[relation.label] = relation, self.model.prototype(self._encoder, relation)

    def _passed_by(self, negatives: Sequence[Example], share: float) -> float:
        scores = similarity(self._embed(negatives, Counter()), self.known.prototypes).amax(1)
        return round(float(scores.quantile(1 - share)), 4)


def wanted_relations(folder: Location, support: str | Path | None) -> RelationSet | list[Relation]:
    """A saved set, or relations that are yet to be encoded. The model itself is not loaded."""
    if not isinstance(card := read_card(folder), RelationCard):
        raise not_a_model(folder, "relation model")
    file = Location.of(support) if support else folder / RELATIONS
    if file.extension != "safetensors":
        return read_relations(file, card.descriptions)
    return RelationSet.load(file) if support or file.exists() else []


def _examples(given: Iterable[str | Example], relation: str | None) -> tuple[Example, ...]:
    examples = []
    for each in [given] if isinstance(given, str) else given:
        try:
            example = marked_example(each, None) if isinstance(each, str) else Example(*each)
            if not all(0 <= start < end <= len(example.text) for start, end in example[1:3]):
                raise ValueError("a span lies outside the text")
        except (TypeError, ValueError) as error:
            raise InputError(f"{each!r}: {error}") from None
        examples.append(example._replace(relation=relation))
    return tuple(examples)
