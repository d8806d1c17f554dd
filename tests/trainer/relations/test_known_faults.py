"""Faults in the code released with the LPD paper, which docs/method.md lists.

Negatives from one micro-batch only: `test_zero` compares with one plain batch. Evaluation
relations in the corpus, and behaviour that follows a path's words: `tests/kshot/test_pipeline`.
"""

from collections import defaultdict

import numpy as np
import pytest
import torch

from kshot.data_pipeline.records import Example
from kshot.data_pipeline.relations.episodes import EpisodeBatches
from kshot.data_pipeline.relations.pairs import PairBatches
from kshot.data_pipeline.storage import Location
from kshot.trainer.relations.model import RelationModel
from tests.plain import rows_of
from tests.tiny import make_shards, quick_settings
from tests.trainer.rig import Pretraining, weights_in

ONE_WORD = [Example(f"a met b {n}", (0, 1), (6, 7), f"r{n % 5}") for n in range(10)]
FAR_APART = [Example(f"a {'of ' * 300}b {n}", (0, 1), (902, 903), f"r{n % 5}") for n in range(10)]


@pytest.fixture(scope="module")
def model(bert):
    return RelationModel.load(Location.of(bert), {}, max_length=64)


def both_stages(model, examples, folder, **rates):
    settings = quick_settings("model", "out", pretrain=rates, finetune={"prompt_dropout": 0})
    shards = make_shards(folder, model.tokenizer.name_or_path, [examples])
    return (
        PairBatches(shards, model.encoding, {}, settings.pretrain, seed=0),
        EpisodeBatches(model.pool(examples), settings.finetune, seed=0),
    )


def test_markers_mean_the_same_in_pretraining_and_finetuning(model, bert, shards, tmp_path):
    Pretraining(bert, shards).run(tmp_path)
    later = RelationModel.load(Location.of(tmp_path / "model"), {}, seed=1)
    assert later.pool(ONE_WORD).encode(0, True) == model.pool(ONE_WORD).encode(0, True)
    pretrained = weights_in(tmp_path)["bert.embeddings.word_embeddings.weight"]
    assert torch.equal(later.network.get_input_embeddings().weight, pretrained)


@pytest.mark.parametrize("examples", [ONE_WORD, FAR_APART], ids=["one word", "too long"])
def test_readouts_stay_on_their_markers_behind_a_prompt(model, examples, tmp_path):
    rates = {"prompt_dropout": 0, "blank_rate": 0, "mask_rate": 0}
    for batches in both_stages(model, examples, tmp_path, **rates):
        packed = batches(1, 0, 1).sequences
        assert packed.shortened.all() == (examples is FAR_APART)
        for ids, (head, tail) in zip(rows_of(packed, packed.ids), packed.readout, strict=True):
            tokens = model.tokenizer.convert_ids_to_tokens(ids)
            assert tokens[head : head + 3] == ["[E1]", "a", "[/E1]"]
            assert tokens[tail : tail + 3] == ["[E2]", "b", "[/E2]"]


def test_prompts_and_blanks_are_drawn_at_each_use(model, tmp_path):
    batches, _ = both_stages(model, ONE_WORD, tmp_path, mask_rate=0)
    uses = defaultdict(list)
    for step in range(1, 301):
        packed = batches(step, 0, 1).sequences
        for tokens in map(model.tokenizer.convert_ids_to_tokens, rows_of(packed, packed.ids)):
            uses[tokens[-2]].append((":" not in tokens, "a" not in tokens, "b" not in tokens))
    assert len(uses) == 10
    for draws in uses.values():
        assert len(set(draws)) == 8
        assert np.mean(draws, axis=0) == pytest.approx([0.6, 0.7, 0.7], abs=0.1)
