"""A relation model and its folder: what transformers saves, plus a card in `kshot.json`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import BaseModel, ValidationError
from transformers import PreTrainedModel, TokenizersBackend

from kshot.configs.errors import InputError, first_problem
from kshot.configs.schema import MaxLength, Precision
from kshot.data_pipeline.outputs import check_format
from kshot.data_pipeline.records import Example, Question
from kshot.data_pipeline.relations.encoding import MARKERS, RelationEncoding
from kshot.data_pipeline.relations.episodes import ExamplePool, Task
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import Source, load_tokenizer
from kshot.trainer.encoder import Encoder
from kshot.trainer.engine import Tensors
from kshot.trainer.hardware import compute_dtype, current_device
from kshot.trainer.pretrained import check_model, load_model, save_model
from kshot.trainer.progress import OnProgress
from kshot.trainer.relations.losses import prototype_logits
from kshot.trainer.relations.scoring import Vectors, score_episodes
from kshot.trainer.world import World

FORMAT = 1
CARD = "kshot.json"


class Card(BaseModel):
    format: int = FORMAT
    task: Literal["relations"] = "relations"
    markers: dict[str, str] = MARKERS
    max_length: MaxLength = 128
    pretrained_on: list[str] = []
    finetuned_on: list[str] = []
    descriptions: dict[str, str] = {}

    @classmethod
    def of(cls, source: Source) -> Self:
        """A blank card for a model that kshot has not trained."""
        if isinstance(source, str) or not (source / CARD).exists():
            return cls()
        try:
            card = cls.model_validate((source / CARD).read_json())
        except ValidationError as error:
            raise InputError(f"{source / CARD}: {first_problem(error)}") from None
        check_format(source, card.format, FORMAT)
        return card


@dataclass
class RelationModel:
    network: PreTrainedModel
    tokenizer: TokenizersBackend
    encoding: RelationEncoding
    card: Card

    @classmethod
    def load(
        cls,
        source: Source,
        descriptions: Mapping[str, str],
        *,
        max_length: int | None = None,
        head: bool = False,
        seed: int = 0,
    ) -> Self:
        """`descriptions` add to the card's, and `max_length` replaces its."""
        card = Card.of(source)
        card.max_length = max_length or card.max_length
        card.descriptions |= descriptions
        check_model(source, card.max_length)
        tokenizer = load_tokenizer(source)
        encoding = RelationEncoding(tokenizer, card.max_length)
        network = load_model(source, encoding.new_tokens, head=head, seed=seed)
        return cls(network, tokenizer, encoding, card)

    def save(self, folder: Location, weights: Tensors) -> None:
        with folder.uploading() as local:
            save_model(self.network, weights, local)
            self.tokenizer.save_pretrained(local)
        (folder / CARD).write_json(self.card.model_dump())

    def pool(self, examples: Sequence[Example]) -> ExamplePool:
        return ExamplePool(examples, self.encoding, self.card.descriptions)

    def evaluate(
        self,
        examples: Sequence[Example],
        tasks: Sequence[Task],
        *,
        episodes: int,
        seed: int,
        precision: Precision,
        on_progress: OnProgress,
    ) -> dict[str, Any]:
        """The first task's score at the top, every task's below, and what may flatter them."""
        encoder, pool = self._encoder(precision), self.pool(examples)
        scores, shortened = score_episodes(
            encoder, pool, tasks, episodes, seed, World(), on_progress
        )
        relations = {example.relation for example in examples}
        return {
            **scores[tasks[0]]._asdict(),
            **tasks[0]._asdict(),
            "episodes": episodes,
            "tasks": {str(task): score._asdict() for task, score in scores.items()},
            "shortened": shortened,
            "seen_in_pretraining": sorted(relations.intersection(self.card.pretrained_on), key=str),
            "seen_in_finetuning": sorted(relations.intersection(self.card.finetuned_on), key=str),
        }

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
        encoder, pool = self._encoder(precision), self.pool(list(numbers))
        vectors = Vectors(encoder, pool, needed, np.unique(queries), World(), on_progress)
        answers = []
        for ways, query in zip(supports, vectors.queries(queries), strict=True):
            logits = [prototype_logits(vectors.supports(s[None, None]), query[None]) for s in ways]
            answers.append(int(torch.cat(logits).argmax()))
        return answers

    def _encoder(self, precision: Precision) -> Encoder:
        device = current_device()
        return Encoder(self.network, compute_dtype(precision, device)).to(device).eval()
