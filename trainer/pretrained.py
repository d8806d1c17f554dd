"""Loading and saving a transformers model, without unpickling anything."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModel, AutoModelForMaskedLM, PreTrainedModel
from transformers.utils import logging

from kshot.configs.errors import InputError
from kshot.data_pipeline.tokenization import Source, opened
from kshot.trainer.encoder import MLM_HEADS, first_position
from kshot.trainer.engine import Tensors

_LOADING: dict[str, Any] = {
    "use_safetensors": True,
    "trust_remote_code": False,
    "dtype": torch.float32,
    "output_loading_info": True,
}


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


def load_model(
    source: Source, new_tokens: Mapping[int, int], *, head: bool, seed: int
) -> PreTrainedModel:
    """Each new token starts as a copy of a known one. The seed decides a head that is missing."""
    model: PreTrainedModel
    with torch.random.fork_rng(devices=[]), opened(source) as name, _quietly():
        torch.default_generator.manual_seed(seed)
        try:
            model, report = (
                AutoModelForMaskedLM.from_pretrained(name, **_LOADING)
                if head
                else AutoModel.from_pretrained(name, add_pooling_layer=False, **_LOADING)
            )
        except SafetensorError as error:
            raise ValueError(f"its weights are damaged: {error}") from None
        head_name = MLM_HEADS[model.config.model_type]
        if missing := sorted(
            key for key in report["missing_keys"] if not key.startswith(head_name)
        ):
            raise ValueError(f"it lacks {len(missing)} weights, such as {missing[0]}")
        _add_tokens(model, new_tokens)
    return model


def save_model(model: PreTrainedModel, weights: Tensors, folder: Path) -> None:
    """`weights` come from the engine: under ZeRO-3 the model itself holds only slices."""
    with _quietly():
        model.save_pretrained(folder, state_dict=weights)


@torch.no_grad()
def _add_tokens(model: PreTrainedModel, new_tokens: Mapping[int, int]) -> None:
    size = max([model.config.vocab_size, *(new + 1 for new in new_tokens)])
    rows = model.resize_token_embeddings(size, mean_resizing=False).weight
    for new, known in new_tokens.items():
        rows[new] = rows[known]


@contextmanager
def _quietly() -> Iterator[None]:
    """Hides transformers' own bars, and its report of the heads that we drop on purpose."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda bar, args, keys: bar(*args, **keys | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(hook)
        logging.set_verbosity(verbosity)
