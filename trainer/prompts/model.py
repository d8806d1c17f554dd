"""A prompt model, or an ordinary classifier as its baseline, and its folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import starmap
from typing import Self

import numpy as np
import torch
from transformers import PreTrainedModel, TokenizersBackend

from kshot.configs.schema import Precision
from kshot.data_pipeline.batches import Encoded
from kshot.data_pipeline.prompts.inputs import PromptInputs
from kshot.data_pipeline.records import Text
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import Source, load_tokenizer, resolve_model
from kshot.trainer.cards import EMBEDDER, PromptCard, read_card
from kshot.trainer.embedder import Embedder
from kshot.trainer.encoder import Encoder, Head
from kshot.trainer.engine import Tensors
from kshot.trainer.inference import embed, in_portions
from kshot.trainer.metrics import Predictions
from kshot.trainer.objective import Forward
from kshot.trainer.pretrained import check_model, load_model, save_model
from kshot.trainer.progress import OnProgress, ignore_progress
from kshot.trainer.prompts.heads import averaged, class_logits, mask_logits, restrict_to_words
from kshot.trainer.world import World


def member_folder(folder: Location, number: int) -> Location:
    return folder / f"member-{number}"


@dataclass
class PromptModel:
    network: PreTrainedModel
    tokenizer: TokenizersBackend
    inputs: PromptInputs
    card: PromptCard
    precision: Precision
    embedder: Embedder | None
    members: list["PromptModel"] = field(default_factory=list)

    @classmethod
    def start(
        cls, source: Source, card: PromptCard, pool: Sequence[Text], precision: Precision, seed: int
    ) -> Self:
        """Any masked language model, with this card's prompt."""
        name = card.demonstrations.embedder
        return cls._load(source, resolve_model(name) if name else None, card, pool, precision, seed)

    @classmethod
    def load(cls, folder: Location, card: PromptCard, precision: Precision) -> Self:
        model = cls._load(folder, folder / EMBEDDER, card, card.pool, precision, seed=0)
        model.network.requires_grad_(False)
        for member in (member_folder(folder, number + 1) for number in range(card.members)):
            model.members.append(
                cls.load(member, PromptCard.model_validate(read_card(member)), precision)
            )
        return model

    @classmethod
    def _load(
        cls,
        source: Source,
        embedder_source: Source | None,
        card: PromptCard,
        pool: Sequence[Text],
        precision: Precision,
        seed: int,
    ) -> Self:
        prompt, shown = card.prompt, card.demonstrations
        check_model(source, max(prompt.max_length, shown.length))
        embedder = None
        if shown.mode == "per_class" and shown.embedder and embedder_source:
            embedder = Embedder.load(embedder_source, precision)
        tokenizer = load_tokenizer(source)
        inputs = PromptInputs(tokenizer, prompt, shown, pool, card.parts, embedder)
        network = load_model(
            source, "trained language" if prompt.template else len(prompt.words), seed=seed
        )
        if prompt.template:
            restrict_to_words(network, inputs.words)
        return cls(network, tokenizer, inputs, card, precision, embedder)

    @property
    def head(self) -> Head:
        return mask_logits if self.card.prompt.template else class_logits

    def save(self, folder: Location, weights: Tensors | None = None) -> None:
        save_model(folder, self.network, self.tokenizer, weights)
        if self.embedder:
            self.embedder.save(folder / EMBEDDER)
        for number, member in enumerate(self.members, start=1):
            member.save(member_folder(folder, number))
        # Where the embedder came from may be a URI with a key.
        shown = self.card.demonstrations.model_copy(update={"embedder": self.embedder and EMBEDDER})
        self.card.model_copy(update={"demonstrations": shown}).save(folder)

    def predict(
        self, texts: Sequence[Text], on_progress: OnProgress = ignore_progress
    ) -> Predictions:
        parts = list(starmap(self._predict, in_portions(texts, on_progress)))
        probabilities, shortened = zip(*parts, strict=True)
        return Predictions(np.concatenate(probabilities), sum(shortened))

    def _predict(self, texts: Sequence[Text], on_progress: OnProgress) -> Predictions:
        votes, shortened = [], 0
        for model in (self, *self.members):
            encoder = Encoder.on_device(model.network, self.precision, model.head)
            sequences = model.inputs.for_scoring(texts)
            votes.append(model.log_probabilities(encoder, sequences, World(), on_progress))
            shortened = max(
                shortened, sum(each.shortened for each in sequences[:: model.inputs.sets])
            )
        together = averaged(torch.stack(votes, dim=1), bool(self.card.bounds))
        return Predictions(together.exp().numpy(), shortened)

    def log_probabilities(
        self,
        forward: Forward,
        sequences: Sequence[Encoded],
        world: World,
        on_progress: OnProgress = ignore_progress,
    ) -> torch.Tensor:
        """`sequences` come from `inputs.for_scoring`."""
        logits = embed(forward, sequences, world, on_progress).cpu().double()
        return averaged(logits.unflatten(0, (-1, self.inputs.sets)), bool(self.card.bounds))

    def tokens(self, text: Text) -> dict[str, list[str]]:
        ids = self.inputs.for_scoring([text])[0].ids
        return {"prompt": list(self.tokenizer.convert_ids_to_tokens(ids))}
