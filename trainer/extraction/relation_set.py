"""A user's relations with their prototypes, as one file beside the model's weights."""

import hashlib
from dataclasses import dataclass, field
from typing import Self

import safetensors.torch
import torch
from pydantic import BaseModel, ValidationError
from torch import Tensor, nn

from kshot.configs.errors import InputError
from kshot.data_pipeline.outputs import check_format
from kshot.data_pipeline.records import Relation
from kshot.data_pipeline.storage import Location

FORMAT = 1
NO_RELATIONS = "the model has no relations to extract: give --support, or `add` some"


class _Header(BaseModel):
    encoder: str
    threshold: float | None
    relations: list[Relation]


@dataclass
class RelationSet:
    encoder: str
    """The `weights_checksum` of the encoder that made the prototypes."""
    threshold: float | None = None
    """In place of the model's own."""
    entries: dict[str, tuple[Relation, Tensor]] = field(default_factory=dict)

    @classmethod
    def load(cls, file: Location) -> Self:
        try:
            tensors = safetensors.torch.load(file.read())
            check_format(file, int(tensors["format"]), FORMAT)
            header = _Header.model_validate_json(tensors["header"].numpy().tobytes())
        except (safetensors.SafetensorError, KeyError, ValidationError):
            raise InputError(f"{file} is damaged, or not a set of relations") from None
        entries = {each.label: (each, tensors[str(n)]) for n, each in enumerate(header.relations)}
        return cls(header.encoder, header.threshold, entries)

    def save(self, file: Location) -> None:
        header = _Header(encoder=self.encoder, threshold=self.threshold, relations=self.relations)
        tensors = {str(number): vector for number, (_, vector) in enumerate(self.entries.values())}
        tensors["header"] = torch.tensor(list(header.model_dump_json().encode()), dtype=torch.uint8)
        file.write(safetensors.torch.save(tensors | {"format": torch.tensor(FORMAT)}))

    @property
    def relations(self) -> list[Relation]:
        return [relation for relation, _ in self.entries.values()]

    @property
    def prototypes(self) -> Tensor:
        if not self.entries:
            raise InputError(NO_RELATIONS)
        return torch.stack([prototype for _, prototype in self.entries.values()])


def weights_checksum(network: nn.Module) -> str:
    digest = hashlib.sha256()
    for _, weight in sorted(network.named_parameters()):
        digest.update(weight.detach().cpu().contiguous().numpy().data)
    return digest.hexdigest()
