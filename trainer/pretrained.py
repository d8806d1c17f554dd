"""Loading pretrained weights from the hub or a folder, without unpickling anything."""

from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModel, AutoModelForMaskedLM, PreTrainedModel

from kshot.configs.errors import InputError
from kshot.data_pipeline.tokenization import Source, opened
from kshot.trainer.encoder import MLM_HEADS, first_position

_LOADING: dict[str, Any] = {"use_safetensors": True, "trust_remote_code": False, "dtype": "float32"}


def check_model(source: Source, max_length: int) -> None:
    """Refuses a model that the encoder cannot run, without loading its weights."""
    with opened(source) as name:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    if config.model_type not in MLM_HEADS or config.is_decoder:
        raise InputError(
            f"{source} is a '{config.model_type}' model; kshot runs {', '.join(MLM_HEADS)} encoders"
        )
    if max_length > (longest := config.max_position_embeddings - first_position(config)):
        raise InputError(f"max_length is {max_length}, and {source} takes at most {longest} tokens")


def load_model(source: Source, vocabulary_size: int, *, head: bool, seed: int) -> PreTrainedModel:
    """The seed decides whatever the checkpoint lacks: a head, and the rows of new tokens."""
    with torch.random.fork_rng(devices=[]), opened(source) as name:
        torch.default_generator.manual_seed(seed)
        try:
            model: PreTrainedModel = (
                AutoModelForMaskedLM.from_pretrained(name, **_LOADING)
                if head
                else AutoModel.from_pretrained(name, add_pooling_layer=False, **_LOADING)
            )
        except SafetensorError as error:
            raise ValueError(f"its weights are damaged: {error}") from None
        _grow_vocabulary(model, vocabulary_size, seed)
    return model


@torch.no_grad()
def _grow_vocabulary(model: PreTrainedModel, size: int, seed: int) -> None:
    """New rows are drawn like the old ones. transformers would make them all but identical."""
    known = model.config.vocab_size
    if size <= known:
        return
    rows = model.resize_token_embeddings(size, mean_resizing=False).weight
    spread, mean = torch.std_mean(rows[:known], dim=0)
    noise = torch.randn(rows[known:].shape, generator=torch.Generator().manual_seed(seed))
    rows[known:] = mean + spread * noise
