from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoModelForMaskedLM

import kshot
from kshot.data_pipeline.batches import NO_TARGET, Encoded, Packed
from kshot.trainer.dropout import dropout
from kshot.trainer.encoder import Encoder
from kshot.trainer.inference import embed
from kshot.trainer.world import World
from tests import plain
from tests.tiny import LABELLED, QUICK, make_model, save_texts


def random_batch(lengths):
    rng = np.random.default_rng(0)
    sequences = [
        Encoded(rng.integers(5, 500, n).tolist(), rng.integers(n, size=2)) for n in lengths
    ]
    packed = Packed.of(sequences)
    return replace(packed, targets=np.where(packed.ids % 4 == 0, packed.ids + 1, NO_TARGET))


def outputs_and_gradients(features, model):
    vectors, token_loss = features
    weights = torch.linspace(-1, 2, vectors.numel()).view_as(vectors)
    ((vectors * weights).sum() + token_loss).backward()
    return vectors, token_loss, {name: value.grad for name, value in model.named_parameters()}


@pytest.fixture(
    scope="module",
    params=["bert", "roberta", "distilbert", "mpnet", "modernbert", "albert", "deberta-v2"],
)
def any_family(request, tmp_path_factory):
    # A rate too small to drop anything still takes the attention code that training takes.
    return make_model(tmp_path_factory.mktemp("family"), request.param, dropout=1e-12, width=24)


@pytest.mark.parametrize("lengths", [[9], [7, 7, 7], [1, 128, 40, 2, 37, 100, 31, 5, 39]])
@pytest.mark.parametrize("training", [False, True])
def test_packed_output_and_gradients_equal_the_stock_padded_models(any_family, lengths, training):
    ours, stock = (AutoModelForMaskedLM.from_pretrained(any_family) for _ in range(2))
    packed = random_batch(lengths)
    torch.testing.assert_close(
        outputs_and_gradients(Encoder(ours).train(training)(packed), ours),
        outputs_and_gradients(plain.padded_features(stock, packed), stock),
        rtol=1e-4,
        atol=1e-4,
    )


def test_every_family_trains_and_is_scored(any_family, tmp_path):
    keys = QUICK | LABELLED | {"model": any_family, "checkpoint.every": 2, "precision": "bf16"}
    metrics = kshot.run("lpd", keys, output=tmp_path)
    again = kshot.evaluate(tmp_path / "model", keys["test"], episodes=50, precision="bf16")
    assert again["accuracy"] == metrics["test"]["accuracy"]
    before, after = (AutoModel.from_pretrained(f) for f in (any_family, tmp_path / "model"))
    ids = torch.arange(5, 20)[None]
    assert not torch.allclose(before(ids)[0], after(ids)[0], atol=1e-2)


@pytest.mark.parametrize("recipe", ["lmbff/sst-2", "classify"])
def test_every_family_classifies_texts(any_family, bert, topics, recipe, tmp_path):
    file = save_texts(tmp_path / "texts.csv", [t for t in topics if t.label != "NA"])
    words = {"company history": "the", "Birth place": "in"}
    keys = (
        {"embedder": bert} if recipe == "classify" else {"prompt.words": words, "finetune.steps": 2}
    )
    metrics = kshot.run(
        recipe, keys, model=any_family, output=tmp_path / "run", train=file, test=file
    )
    assert kshot.evaluate(tmp_path / "run/model", file)["accuracy"] == metrics["test"]["accuracy"]


def test_layers_see_no_padding_and_the_head_only_its_rows(bert):
    model, packed, rows = AutoModelForMaskedLM.from_pretrained(bert), random_batch([5, 60, 33]), []
    for module in *(layer.intermediate for layer in model.bert.encoder.layer), model.cls:
        module.register_forward_pre_hook(lambda _, inputs: rows.append(len(inputs[0])))
    Encoder(model)(packed)
    masked = (packed.targets != NO_TARGET).sum()
    assert rows == [98, 6 + masked, masked]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_sixteen_bits_stay_close_to_fp32(bert, dtype):
    model, packed = AutoModelForMaskedLM.from_pretrained(bert), random_batch([5, 60, 33])
    exact, rounded = (
        Encoder(model, each).eval()(packed).vectors for each in (torch.float32, dtype)
    )
    assert not torch.equal(exact, rounded)
    torch.testing.assert_close(rounded, exact, rtol=0, atol=0.1)


def test_dropout_keeps_the_mean_and_follows_torchs_seed():
    ones = torch.ones(1001, 999)
    torch.manual_seed(0)
    first, second = dropout(ones, 0.1), dropout(ones, 0.1)
    assert (first == 0).float().mean() == pytest.approx(0.1, abs=0.002)
    assert first.mean() == pytest.approx(1, abs=0.002)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.01, abs=0.001)
    torch.manual_seed(0)
    assert torch.equal(dropout(ones, 0.1), first)


def test_inference_on_packed_weights_follows_the_weights_of_the_moment(bert):
    encoder = Encoder(AutoModelForMaskedLM.from_pretrained(bert), torch.bfloat16).eval()
    sequences = [Encoded(list(range(5, 5 + length)), (0, 2)) for length in (40, 3, 100) * 20]
    for _ in range(2):
        expected = encoder(Packed.of(sequences)).vectors
        torch.testing.assert_close(embed(encoder, sequences, World()), expected, rtol=0, atol=0.06)
        encoder.model.bert.encoder.layer[0].output.dense.weight.data.neg_()
