import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kshot.data_pipeline.batches import Encoded, Packed
from kshot.trainer.static import Offsets, token_budget
from tests.trainer.rig import Pretraining, assert_same_weights


@given(st.lists(st.integers(1, 512), min_size=1, max_size=300))
def test_fillers_bring_a_row_to_its_budget_and_are_never_the_longest(lengths):
    packed = Packed.of([Encoded([0] * length, (0,)) for length in lengths])
    offsets, budget = (
        Offsets.of(packed, torch.device("cpu"), torch.float32),
        token_budget(sum(lengths)),
    )
    sizes = np.diff(offsets.starts)
    assert sizes[: len(lengths)].tolist() == lengths
    assert sum(lengths) <= sizes.sum() == budget <= max(sum(lengths) + 63, 1.125 * sum(lengths))
    assert sizes.max() <= offsets.longest
    assert len(sizes) % 64 == 0


@pytest.mark.filterwarnings("ignore::UserWarning:torch")
def test_compiled_steps_train_the_same_weights(bert_without_dropout, shards, tmp_path):
    rig = Pretraining(bert_without_dropout, shards)
    rig.run(tmp_path / "plain")
    # The whole graph is traced, forward and backward; only the C++ compiler is spared.
    with torch.compiler.set_stance("default", force_backend="aot_eager"):
        rig.run(tmp_path / "compiled", compile=True)
    # Padding changes the order of sums, which on AVX2 moves one weight by just over 1e-5.
    assert_same_weights(tmp_path / "compiled", tmp_path / "plain", atol=3e-5)
