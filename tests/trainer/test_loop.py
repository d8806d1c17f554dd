import json

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from kshot import InputError
from kshot.data_pipeline.relations.pairs import PairBatches
from kshot.trainer.loop import learning_rate, train
from kshot.trainer.objective import Objective, Validation
from kshot.trainer.progress import ignore_progress
from kshot.trainer.relations.losses import contrastive_loss
from tests import plain
from tests.tiny import quick_settings
from tests.trainer.rig import Interrupted, Pretraining, job_in, weights_in


@pytest.fixture
def rig(bert, shards):
    return Pretraining(bert, shards)


def test_the_rate_rises_then_falls_in_straight_lines():
    settings = quick_settings("model", "out", finetune={"lr": 6, "warmup": 0.25}).finetune
    assert [learning_rate(settings, step, 8) for step in range(1, 9)] == [3, 6, 6, 5, 4, 3, 2, 1]


def test_the_loop_equals_a_plain_one(bert_without_dropout, shards, tmp_path):
    rig = Pretraining(bert_without_dropout, shards)
    rig.run(tmp_path)

    model, settings = rig.load(), quick_settings("model", "out").pretrain
    parameters = dict(model.network.named_parameters())
    groups = [{"params": p, "weight_decay": 0.01 * (p.ndim > 1)} for p in parameters.values()]
    optimizer = torch.optim.AdamW(groups)
    batches = PairBatches(shards, model.encoding, {}, settings, seed=0)
    for step, share in enumerate([1, 1, 0.8, 0.6, 0.4, 0.2], start=1):
        plain.pretraining_gradients(model.network, batches(step, 0, 1), settings.temperature)
        torch.nn.utils.clip_grad_norm_(parameters.values(), 1.0)
        for group in optimizer.param_groups:
            group["lr"] = share * settings.lr
        optimizer.step()
        optimizer.zero_grad()
    # Weights move by up to 8e-4, and Adam magnifies rounding wherever a gradient is near zero.
    for name, weight in weights_in(tmp_path).items():
        if "key.bias" not in name:  # its gradient is rounding noise
            torch.testing.assert_close(weight, parameters[name], rtol=0, atol=4e-5)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_an_interrupted_run_ends_with_the_unbroken_runs_weights(rig, tmp_path, precision):
    unbroken, resumed = tmp_path / "unbroken", tmp_path / "resumed"
    rig.run(unbroken, precision=precision)
    assert rig.run(resumed, interrupt_at=6, precision=precision) == [1, 2, 3, 4, 5]
    assert [folder.name for folder in (resumed / "checkpoints").iterdir()] == ["step-000000004"]
    (resumed / "checkpoints/step-000000005.partial").mkdir()  # a save that was cut short
    assert rig.run(resumed, precision=precision) == [5, 6]
    torch.testing.assert_close(weights_in(resumed), weights_in(unbroken), rtol=0, atol=0)
    assert not (resumed / "checkpoints").exists()


def test_tensorboard_and_the_history_get_the_figures(rig, tmp_path):
    rig.run(tmp_path)
    events = EventAccumulator(str(tmp_path / "tensorboard/pretrain")).Reload()
    history = json.loads((tmp_path / "model/training.json").read_text())["history"]
    for name in "loss", "mlm_loss", "accuracy", "tokens_per_second":
        logged = {event.step: event.value for event in events.Scalars(f"pretrain/{name}")}
        assert logged == pytest.approx({row["step"]: row[name] for row in history})
        assert list(logged) == [2, 4, 6]


def objective_of(rig, model, loss=lambda *batch: contrastive_loss(*batch, 0.05), validation=None):
    batches = PairBatches(rig.shards, model.encoding, {}, rig.settings, seed=0)
    return Objective("pretrain", 8, rig.settings, batches, loss, validation)


def test_the_earliest_best_checkpoint_wins_even_across_a_resume(rig, tmp_path):
    scores, seen = iter([0.2, 0.9, None, 0.9, 0.5]), []

    def attempt():
        model = rig.load()

        def score(forward):
            assert not model.network.training
            seen.append(model.network.get_input_embeddings().weight.detach().clone())
            if (value := next(scores)) is None:
                raise Interrupted
            return value

        objective = objective_of(rig, model, validation=Validation(score, every=2))
        job = job_in(tmp_path, rig.model, checkpoint={"every": 5})
        return train(model.network, objective, job, ignore_progress)

    with pytest.raises(Interrupted):
        attempt()
    weights, state = attempt()
    assert (state.best_step, state.best_score) == (4, 0.9)
    assert torch.equal(weights["bert.embeddings.word_embeddings.weight"], seen[1])


def test_a_diverged_run_stops_before_it_saves(rig, tmp_path):
    model, factors = rig.load(), iter([1, 1, 1, torch.nan])
    objective = objective_of(
        rig, model, lambda vectors, _: {"loss": vectors.mean() * next(factors)}
    )
    with pytest.raises(InputError, match="not finite by step 4"):
        train(model.network, objective, job_in(tmp_path, rig.model, checkpoint={"every": 2}), print)
    assert [folder.name for folder in (tmp_path / "checkpoints").iterdir()] == ["step-000000002"]
