"""Loading and saving a transformers model, without unpickling anything."""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, cast

import torch
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModelForMaskedLM,
    AutoModelForSequenceClassification,
    PreTrainedModel,
    TokenizersBackend,
)
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES
from transformers.utils import logging

from kshot.configs.errors import InputError
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import Source, opened
from kshot.trainer.architectures import family_of
from kshot.trainer.engine import Tensors

_LOADING: dict[str, Any] = {
    "use_safetensors": True,
    "trust_remote_code": False,
    "dtype": torch.float32,
    "output_loading_info": True,
}
_BODY = re.compile(r"(^|\.)(embeddings|encoder|transformer|layers)\.")


def check_model(source: Source, max_length: int) -> None:
    """Refuses a model that the encoder cannot run, without loading its weights."""
    with opened(source) as name:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    decodes = getattr(config, "is_decoder", False) or config.is_encoder_decoder
    if decodes or config.model_type not in MODEL_FOR_MASKED_LM_MAPPING_NAMES:
        raise InputError(f"{source} is a '{config.model_type}' model, not a masked language model")
    positions = getattr(config, "max_position_embeddings", sys.maxsize)
    if max_length > (longest := positions - family_of(config).first_position(config)):
        raise InputError(f"max_length is {max_length}, and {source} takes at most {longest} tokens")


def load_model(
    source: Source,
    head: Literal["language", "trained language"] | int | None,
    *,
    seed: int = 0,
) -> PreTrainedModel:
    """The head fills masks, or has that many classes. The seed decides one that is missing."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if isinstance(head, int):
            model, missing = load_weights(
                AutoModelForSequenceClassification, source, num_labels=head
            )
        else:
            model, missing = load_weights(AutoModelForMaskedLM, source)
    if missing and head == "trained language":
        raise InputError(f"{source} has no language-model head, so it cannot fill a prompt's mask")
    return cast(PreTrainedModel, model.base_model) if head is None else model


def load_weights(kind: Any, source: Source, **options: Any) -> tuple[PreTrainedModel, set[str]]:
    """The model, and the weights of its head that the checkpoint lacks."""
    with opened(source) as name, _quietly():
        try:
            model, report = kind.from_pretrained(name, **_LOADING | options)
        except (SafetensorError, RuntimeError) as error:
            raise ValueError(f"its weights are damaged, or of another shape: {error}") from None
        missing = set(report["missing_keys"])
        if body := sorted(key for key in missing if _BODY.search(key)):
            raise ValueError(f"it lacks {len(body)} weights, such as {body[0]}")
    return model, missing


def save_model(
    folder: Location,
    model: PreTrainedModel,
    tokenizer: TokenizersBackend,
    weights: Tensors | None = None,
) -> None:
    """After training `weights` come from the engine: under ZeRO-3 the model holds only slices."""
    with folder.uploading() as local, _quietly():
        model.save_pretrained(local, state_dict=weights)
        tokenizer.save_pretrained(local)


@torch.no_grad()
def add_tokens(model: PreTrainedModel, new_tokens: Mapping[int, int]) -> None:
    """Each new token starts as a copy of a known one."""
    size = max([model.config.vocab_size, *(new + 1 for new in new_tokens)])
    with torch.random.fork_rng(devices=[]):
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
