"""Loading a tokenizer, and making sure that users' text only ever becomes ordinary tokens."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

from tokenizers import Encoding, Tokenizer

from kshot.configs.errors import InputError
from kshot.data_pipeline.storage import Location, without_credentials

if TYPE_CHECKING:
    from transformers import TokenizersBackend

Source = str | Location
"""A model's name on the hub, or its folder."""


def resolve_model(model: str) -> Source:
    folder = Location.of(model)
    if folder.exists():
        return folder
    if model.startswith((".", "/", "~")) or model.count("/") > 1:
        raise InputError(f"{folder}: no such model folder")
    return model


@contextmanager
def opened(source: Source) -> Iterator[str]:
    """The argument for `from_pretrained`. Its failures inside the block become input errors."""
    try:
        if isinstance(source, str):
            yield source
        else:
            with source.downloaded() as folder:
                yield str(folder)
    except (OSError, ValueError) as error:
        raise InputError(without_credentials(f"cannot load {source}: {error}")) from None


def load_tokenizer(source: Source, *, masked: bool = True) -> TokenizersBackend:
    from transformers import AutoTokenizer, TokenizersBackend

    with opened(source) as name:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        # With its files missing, transformers builds a tokenizer that knows no word.
        has_words = len(tokenizer) > len(tokenizer.all_special_ids)
        if not isinstance(tokenizer, TokenizersBackend) or not has_words:
            raise ValueError("it has no tokenizer")
        if masked and None in (tokenizer.cls_token, tokenizer.sep_token, tokenizer.mask_token):
            raise ValueError("it is not a masked language model")
    return tokenizer


class TextOnly:
    """A tokenizer that never pads or truncates, and reads `[MASK]` as six characters."""

    def __init__(self, serialized: str) -> None:
        self.serialized = serialized
        self._tokenizer = Tokenizer.from_str(serialized)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.post_processor = None
        self._tokenizer.encode_special_tokens = True

    @classmethod
    def of(cls, tokenizer: TokenizersBackend) -> Self:
        return cls(tokenizer.backend_tokenizer.to_str())

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        # A pickled `Tokenizer` forgets that special tokens are to be read as text.
        return type(self), (self.serialized,)

    def __call__(self, text: str) -> list[int]:
        return self._tokenizer.encode(text).ids

    def ids(self, texts: list[str]) -> list[list[int]]:
        return [tokens.ids for tokens in self._tokenizer.encode_batch_fast(texts)]

    def with_offsets(self, texts: list[str]) -> list[Encoding]:
        return self._tokenizer.encode_batch(texts)
