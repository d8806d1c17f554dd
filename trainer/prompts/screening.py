"""Judging candidate prompts before any training, so that only the likely ones are trained."""

from collections.abc import Sequence

import torch

from kshot.configs.schema import Precision
from kshot.data_pipeline.labels import targets_of
from kshot.data_pipeline.prompts.inputs import PromptInputs
from kshot.data_pipeline.records import Text
from kshot.data_pipeline.tokenization import Source
from kshot.trainer.cards import PromptCard
from kshot.trainer.encoder import Encoder
from kshot.trainer.inference import embed
from kshot.trainer.progress import OnProgress, Progress
from kshot.trainer.prompts.heads import classification_loss, regression_loss, restrict_to_words
from kshot.trainer.prompts.model import PromptModel
from kshot.trainer.world import World


def untrained_losses(
    source: Source,
    cards: Sequence[PromptCard],
    texts: Sequence[Text],
    precision: Precision,
    on_progress: OnProgress,
) -> list[float]:
    """Logits are centred first: a word's mere frequency is what training corrects at once."""
    model = PromptModel.start(source, cards[0], [], precision, seed=0)
    encoder, losses = Encoder.on_device(model.network, precision, model.head), []
    for card in cards:
        inputs = PromptInputs(model.tokenizer, card.prompt, card.demonstrations, [], card.parts)
        restrict_to_words(model.network, inputs.words)
        logits = embed(encoder, inputs.for_scoring(texts), World()).cpu()
        targets = torch.from_numpy(targets_of(texts, card.labels, card.bounds))
        loss = regression_loss if card.bounds else classification_loss
        losses.append(float(loss(logits - logits.mean(0), targets)["loss"]))
        on_progress(Progress("screen prompts", len(losses), len(cards)))
    return losses
