"""A relation model and its folder: what transformers saves, plus a card in `kshot.json`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor
from transformers import PreTrainedModel, TokenizersBackend

from kshot.configs.errors import InputError
from kshot.configs.schema import Precision
from kshot.data_pipeline.records import Example, Question, Relation, Wording
from kshot.data_pipeline.relations.encoding import RelationEncoding
from kshot.data_pipeline.relations.episodes import ExamplePool, Task
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import Source, load_tokenizer
from kshot.trainer.cards import RelationCard, relation_card
from kshot.trainer.diagnosis import Evaluation
from kshot.trainer.encoder import Encoder
from kshot.trainer.engine import Tensors
from kshot.trainer.pretrained import add_tokens, check_model, load_model, save_model
from kshot.trainer.progress import OnProgress, ignore_progress
from kshot.trainer.relations.scoring import NoneOfTheAbove, play_episodes
from kshot.trainer.relations.vectors import Vectors
from kshot.trainer.world import World


@dataclass
class RelationModel:
    network: PreTrainedModel
    tokenizer: TokenizersBackend
    encoding: RelationEncoding
    card: RelationCard

    @classmethod
    def load(
        cls,
        source: Source,
        descriptions: Mapping[str, Wording],
        *,
        max_length: int | None = None,
        markers: dict[str, str] | None = None,
        language_head: bool = False,
        seed: int = 0,
    ) -> Self:
        """`descriptions` add to the card's, and `max_length` and `markers` replace its."""
        card = relation_card(source)
        card.max_length = max_length or card.max_length
        card.markers = markers or card.markers
        card.descriptions |= descriptions
        check_model(source, card.max_length)
        tokenizer = load_tokenizer(source)
        encoding = RelationEncoding(tokenizer, card.max_length, card.markers)
        if isinstance(source, str) and not markers and not encoding.new_tokens:
            raise InputError(
                f"{source} has entity markers, and kshot reads their meaning only from a folder; "
                f"run `hf download {source} --local-dir FOLDER`"
            )
        network = load_model(source, "language" if language_head else None, seed=seed)
        add_tokens(network, encoding.new_tokens)
        return cls(network, tokenizer, encoding, card)

    def save(self, folder: Location, weights: Tensors | None = None) -> None:
        save_model(folder, self.network, self.tokenizer, weights)
        self.card.save(folder)

    def pool(self, examples: Sequence[Example]) -> ExamplePool:
        return ExamplePool(examples, self.encoding, self.card.descriptions, self.card.method)

    def prototype(self, encoder: Encoder, relation: Relation) -> Tensor:
        label, examples = relation.label, np.arange(len(relation.examples))
        pool = ExamplePool(
            relation.examples, self.encoding, {label: relation.wording}, self.card.method, [label]
        )
        vectors = Vectors(encoder, pool, examples, examples[:0], World(), ignore_progress)
        return vectors.prototypes(examples, np.array(0)).cpu()

    def evaluate(
        self,
        examples: Sequence[Example],
        tasks: Sequence[Task],
        *,
        episodes: int,
        seed: int,
        precision: Precision,
        on_progress: OnProgress,
        none: NoneOfTheAbove | None = None,
    ) -> Evaluation:
        """The first task's score at the top, every task's below, and what may flatter them."""
        encoder, pool = Encoder.on_device(self.network, precision), self.pool(examples)
        outcomes, shortened = play_episodes(
            encoder, pool, tasks, episodes, seed, World(), on_progress, none
        )
        scores = {task: outcome.score() for task, outcome in outcomes.items()}
        relations = {example.relation for example in examples}
        summary = {
            **scores[tasks[0]]._asdict(),
            **tasks[0]._asdict(),
            "episodes": episodes,
            **({"none_rate": none.rate, "threshold": none.threshold} if none else {}),
            "tasks": {str(task): score._asdict() for task, score in scores.items()},
            "shortened": shortened,
            "seen_in_pretraining": sorted(relations.intersection(self.card.pretrained_on), key=str),
            "seen_in_finetuning": sorted(relations.intersection(self.card.finetuned_on), key=str),
        }
        return Evaluation(summary, outcomes[tasks[0]].diagnosis(pool, examples))

    def answer(
        self, questions: Sequence[Question], precision: Precision, on_progress: OnProgress
    ) -> list[int]:
        """For each question, the index of the supports that its query belongs with."""
        if not questions:
            return []
        numbers: dict[Example, int] = {}

        def number(examples: Sequence[Example]) -> np.ndarray:
            return np.array([numbers.setdefault(example, len(numbers)) for example in examples])

        supports = [list(map(number, question.supports)) for question in questions]
        queries = number([question.query for question in questions])
        needed = np.unique(np.concatenate([shots for ways in supports for shots in ways]))
        encoder, pool = Encoder.on_device(self.network, precision), self.pool(list(numbers))
        vectors = Vectors(encoder, pool, needed, np.unique(queries), World(), on_progress)
        answers = []
        for ways, query in zip(supports, queries[:, None], strict=True):
            # One at a time, as the relations may have different numbers of supports.
            logits = [float(vectors.logits(shots[None, None], query)) for shots in ways]
            answers.append(int(np.argmax(logits)))
        return answers
