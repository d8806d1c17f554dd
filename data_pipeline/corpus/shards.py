"""The shard format: webdataset tars whose samples are blocks of examples, and their manifest."""

import hashlib
import io
import json
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
import pyarrow as pa
import safetensors.numpy
from pydantic import BaseModel, TypeAdapter

from kshot.configs.errors import InputError
from kshot.data_pipeline.corpus.arrays import opens_run, rank_in_run
from kshot.data_pipeline.corpus.tables import SPAN_COLUMNS
from kshot.data_pipeline.outputs import check_format
from kshot.data_pipeline.randomness import seeded
from kshot.data_pipeline.records import Example, Wording
from kshot.data_pipeline.relations.encoding import RelationEncoding, Tokenized
from kshot.data_pipeline.storage import Location

FORMAT = 1
MANIFEST = "manifest.json"
_TOKENS, _TEXTS = "tokens.safetensors", "examples.json"
_GROUP_EXAMPLES = 8
_BLOCK_GROUPS = 128


class BlockEntry(BaseModel):
    start: int
    size: int
    crc32: int
    pairs: int


class ShardEntry(BaseModel):
    file: str
    examples: int
    sha256: str
    blocks: list[BlockEntry]


class TokenizerEntry(BaseModel):
    name: str
    checksum: str


class Manifest(BaseModel):
    format: int = FORMAT
    examples: int
    counts: dict[str, int]
    drops: dict[str, int]
    excluded_relations: list[str]
    relations: dict[str, int]
    """Examples by relation. A block's labels are places in this order."""
    descriptions: dict[str, str] = {}
    """Those that came with the graph."""
    tokenizer: TokenizerEntry
    shards: list[ShardEntry]


class Block:
    """About a thousand tokenized examples."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self.labels = arrays["labels"]
        self._ids, self._offsets, self._spans = arrays["ids"], arrays["offsets"], arrays["spans"]

    def __getitem__(self, row: int) -> tuple[Tokenized, int]:
        ids = self._ids[self._offsets[row] : self._offsets[row + 1]].tolist()
        head_start, head_end, tail_start, tail_end = self._spans[row].tolist()
        return Tokenized(ids, (head_start, head_end), (tail_start, tail_end)), int(self.labels[row])


@dataclass(frozen=True)
class Shards:
    folder: Location
    manifest: Manifest

    @classmethod
    def open(cls, folder: Location) -> Self:
        manifest = (folder / MANIFEST).read_json()
        check_format(folder, manifest.get("format"), FORMAT)
        return cls(folder, Manifest.model_validate(manifest))

    @property
    def descriptions(self) -> dict[str, Wording]:
        return {label: Wording("", text) for label, text in self.manifest.descriptions.items()}

    def sample(self, most: int) -> list[Example]:
        """About so many, from blocks that are evenly spread."""
        blocks = [(shard, block) for shard in self.manifest.shards for block in shard.blocks]
        chosen = blocks[:: math.ceil(self.manifest.examples / most)]
        return [example for each in chosen for example in self.examples(*each)]

    def read(self, shard: ShardEntry, block: BlockEntry) -> Block:
        return Block(safetensors.numpy.load(self._member(shard, block, _TOKENS)))

    def examples(self, shard: ShardEntry, block: BlockEntry) -> list[Example]:
        return TypeAdapter(list[Example]).validate_python(
            json.loads(self._member(shard, block, _TEXTS))
        )

    def _member(self, shard: ShardEntry, block: BlockEntry, suffix: str) -> bytes:
        from webdataset.tariterators import tar_file_iterator

        file = self.folder / shard.file
        content = file.read_range(block.start, block.size) if file.exists() else b""
        if zlib.crc32(content) != block.crc32:
            raise InputError(f"{file} is missing or damaged; delete {self.folder} and run again")
        # Not webdataset's decoders, which would unpickle a member if its name asked them to.
        members = tar_file_iterator(io.BytesIO(content))
        return next(bytes(member["data"]) for member in members if member["fname"].endswith(suffix))


@dataclass(frozen=True)
class ShardWriter:
    folder: Location
    encoding: RelationEncoding
    graph_relations: list[str]
    labels: dict[str, int]
    seed: int

    def __call__(self, table: pa.Table) -> ShardEntry:
        """Writes one shard. The same examples give the same bytes, in whatever order they come."""
        from webdataset import TarWriter

        number = table["group"][0].as_py()
        table = table.sort_by([("relation", "ascending"), ("key", "ascending")])
        columns = (table[name].to_pylist() for name in ("text", *SPAN_COLUMNS, "relation"))
        examples = [
            Example(text, (head_start, head_end), (tail_start, tail_end), self.graph_relations[r])
            for text, head_start, head_end, tail_start, tail_end, r in zip(*columns, strict=True)
        ]
        relations = table["relation"].to_numpy()
        archive, blocks = io.BytesIO(), []
        with TarWriter(archive, encoder=False, mtime=0) as writer:
            for index, rows in enumerate(_blocks(relations, seeded(self.seed, "blocks", number))):
                start = writer.tarstream.offset
                sample = self._sample([examples[row] for row in rows])
                writer.write({"__key__": f"{number:05}-{index:05}"} | sample)
                pairs = int(np.sum((np.bincount(relations[rows]) + 1) // 2))
                blocks.append((start, writer.tarstream.offset, pairs))
        content, file = archive.getvalue(), f"shard-{number:05}.tar"
        (self.folder / file).write(content)
        return ShardEntry(
            file=file,
            examples=len(examples),
            sha256=hashlib.sha256(content).hexdigest(),
            blocks=[
                BlockEntry(
                    start=start, size=end - start, crc32=zlib.crc32(content[start:end]), pairs=n
                )
                for start, end, n in blocks
            ],
        )

    def _sample(self, examples: Sequence[Example]) -> dict[str, bytes]:
        sentences = self.encoding.tokenize(examples)
        arrays = {
            "ids": list(chain.from_iterable(sentence.ids for sentence in sentences)),
            "offsets": np.cumsum([0, *(len(sentence.ids) for sentence in sentences)]),
            "spans": [(*sentence.head, *sentence.tail) for sentence in sentences],
            "labels": [self.labels[str(example.relation)] for example in examples],
        }
        tokens = {name: np.array(values, np.int32) for name, values in arrays.items()}
        texts = json.dumps([example._asdict() for example in examples], ensure_ascii=False)
        return {
            _TOKENS: safetensors.numpy.save(tokens),
            _TEXTS: texts.encode(),
        }


def _blocks(relations: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """The rows of each block: small same-relation groups, shuffled. `relations` is sorted."""
    is_last = np.append(opens_run(relations)[1:], True)
    ranks = rank_in_run(relations)
    # A relation's last example joins the group before it, rather than stand alone.
    opens_group = (ranks % _GROUP_EXAMPLES == 0) & ~(is_last & (ranks > 0))
    groups = np.split(np.arange(len(relations)), np.flatnonzero(opens_group)[1:])
    shuffled = np.array_split(rng.permutation(len(groups)), math.ceil(len(groups) / _BLOCK_GROUPS))
    return [np.concatenate([groups[group] for group in block]) for block in shuffled]
