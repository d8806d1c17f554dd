import pytest
import torch

from kshot.trainer.encoder import Encoder
from kshot.trainer.engine import Engine
from kshot.trainer.loss_scaling import LossScale, LossScaler
from kshot.trainer.world import World
from tests.trainer.rig import Pretraining


def engine_for(rig, dtype=torch.float32):
    return Engine(Encoder(rig.load().network, dtype).train(), rig.settings)


def gradients(engine):
    return {name: parameter.grad.clone() for name, parameter in engine.parameters.items()}


@pytest.mark.parametrize("chunk_tokens", [10_000, 150, 1])
def test_chunks_give_the_gradient_of_one_plain_batch(bert_without_dropout, shards, chunk_tokens):
    rig = Pretraining(bert_without_dropout, shards)
    engine = engine_for(rig)
    rig.accumulate(engine, chunk_tokens)
    torch.testing.assert_close(gradients(engine), rig.plain_gradients(), rtol=1e-3, atol=1e-5)


def passes_of(rig, chunk_tokens):
    engine, passes = engine_for(rig), []
    engine.encoder.register_forward_hook(lambda _, __, features: passes.append(features.vectors))
    rig.accumulate(engine, chunk_tokens)
    return passes


def test_gradient_caching_replays_the_same_dropout(bert, bert_without_dropout, shards):
    passes = passes_of(Pretraining(bert, shards), 150)
    first, replay = passes[: len(passes) // 2], passes[len(passes) // 2 :]
    assert len(first) > 1
    assert not any(vectors.requires_grad for vectors in first)
    assert torch.equal(torch.cat(first), torch.cat(replay))
    (undropped,) = passes_of(Pretraining(bert_without_dropout, shards), 10_000)
    assert not torch.allclose(torch.cat(first), undropped, atol=0.1)


def test_a_batch_that_fits_is_encoded_once(bert, shards):
    assert len(passes_of(Pretraining(bert, shards), 10_000)) == 1


def scaled_step(rig, scale):
    engine = engine_for(rig, torch.float16)
    scaler = LossScaler(engine, World(), scale)
    rig.accumulate(engine, 150, scaled=scaler.scaled)
    found = gradients(engine)
    scaler.before_update()
    engine.step(1e-3)
    return found, engine.weights()


def test_fp16_gradients_arrive_at_their_true_size(bert_without_dropout, shards):
    rig, scale = Pretraining(bert_without_dropout, shards), LossScale(factor=256)
    found, _ = scaled_step(rig, scale)
    torch.testing.assert_close(found, rig.plain_gradients(), rtol=0.05, atol=0.02)
    assert scale == LossScale(factor=256, clean_steps=1)


def test_an_overflow_skips_the_update_and_halves_the_scale(bert, shards):
    rig, scale = Pretraining(bert, shards), LossScale(factor=2.0**40)
    _, weights = scaled_step(rig, scale)
    torch.testing.assert_close(weights, engine_for(rig).weights(), rtol=0, atol=0)
    assert scale == LossScale(factor=2.0**39, skipped_steps=1)
