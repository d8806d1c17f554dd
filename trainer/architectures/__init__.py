"""How each family of masked language models is run on a batch of sequences."""

from transformers import PreTrainedConfig, PreTrainedModel

from kshot.trainer.architectures.base import Architecture
from kshot.trainer.architectures.berts import Bert, DistilBert, MpNet, Roberta
from kshot.trainer.architectures.modernbert import ModernBert
from kshot.trainer.architectures.padded import Padded

_PACKED: dict[str, type[Architecture]] = {
    "bert": Bert,
    "roberta": Roberta,
    "xlm-roberta": Roberta,
    "distilbert": DistilBert,
    "mpnet": MpNet,
    "modernbert": ModernBert,
}


def family_of(config: PreTrainedConfig) -> type[Architecture]:
    return _PACKED.get(config.model_type, Padded)


def architecture_of(model: PreTrainedModel) -> Architecture:
    return family_of(model.config)(model)
