import json
import shutil
from collections import Counter

import pytest
import webdataset

from kshot import InputError
from kshot.data_pipeline.corpus.lanes import PairStream
from kshot.data_pipeline.corpus.shards import Shards
from kshot.data_pipeline.records import Example
from kshot.data_pipeline.storage import Location
from tests.tiny import make_shards

SIZES = {"common": 2001, "middling": 130, "rare": 3, "single": 1}


@pytest.fixture(scope="module")
def skewed(tmp_path_factory, bert):
    def shard(number):
        return [
            Example(f"a b {relation} {number} {index}", (0, 1), (2, 3), relation)
            for relation, size in SIZES.items()
            for index in range(size)
        ]

    return make_shards(tmp_path_factory.mktemp("skewed"), bert, [shard(0), shard(1)])


def one_epoch(shards, stream, epoch):
    pairs = sum(block.pairs for shard in shards.manifest.shards for block in shard.blocks)
    steps = range(epoch * pairs + 1, (epoch + 1) * pairs + 1)
    return [[(tuple(s.ids), label) for s, label in stream.take(step, range(1))] for step in steps]


def test_an_epoch_gives_every_example_a_positive_and_the_next_gives_others(skewed):
    stream = PairStream(skewed, 1, seed=0)
    first, second = one_epoch(skewed, stream, 0), one_epoch(skewed, stream, 1)
    assert all(a[1] == b[1] for a, b in first)
    seen = {example for pair in first for example in pair}
    assert Counter(label for _, label in seen) == dict(enumerate(2 * n for n in SIZES.values()))
    assert {a[1] for a, b in first if a == b} == {list(SIZES).index("single")}
    assert len({*map(frozenset, first)} & {*map(frozenset, second)}) < len(first) / 20


def test_any_step_is_found_without_reading_the_ones_before(skewed, monkeypatch):
    walker = PairStream(skewed, 32, seed=0)
    walked = [walker.take(step, range(32)) for step in range(1, 301)]
    reads, read = [], Shards.read
    monkeypatch.setattr(Shards, "read", lambda *entry: reads.append(entry) or read(*entry))
    assert PairStream(skewed, 32, seed=0).take(300, range(8, 16)) == walked[-1][16:32]
    assert len(reads) <= 2  # one lane, which may be at the end of a block
    assert walker.take(2, range(32)) == walked[1]


def test_stock_webdataset_reads_the_shards(skewed):
    files = [str(skewed.folder / shard.file) for shard in skewed.manifest.shards]
    samples = webdataset.WebDataset(files, shardshuffle=False)
    examples = [example for sample in samples for example in json.loads(sample["examples.json"])]
    assert Counter(example["relation"] for example in examples) == skewed.manifest.relations


def test_a_damaged_shard_is_named(shards, tmp_path):
    shutil.copytree(shards.folder.path, tmp_path, dirs_exist_ok=True)
    content = bytearray((tmp_path / "shard-00000.tar").read_bytes())
    content[5000] ^= 1
    (tmp_path / "shard-00000.tar").write_bytes(content)
    with pytest.raises(InputError, match=r"shard-00000\.tar is missing or damaged"):
        PairStream(Shards.open(Location.of(tmp_path)), 2, seed=0).take(1, range(2))


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="format 2"):
        Shards.open(Location.of(tmp_path))
