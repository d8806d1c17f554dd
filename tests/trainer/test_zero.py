"""DeepSpeed on two real ranks, against one plain process. The ranks start once for the module."""

import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

from kshot.data_pipeline.storage import Location
from kshot.trainer.encoder import Encoder
from kshot.trainer.loss_scaling import LossScale, LossScaler
from kshot.trainer.progress import ignore_progress
from kshot.trainer.relations.training import finetune
from kshot.trainer.world import World
from tests.trainer.rig import Pretraining, assert_same_weights, job_in, on_two_ranks, weights_in

SETUPS = {f"zero{stage}": {"zero": stage, "offload": False} for stage in range(4)} | {
    f"zero{stage}-offload": {"zero": stage, "offload": True} for stage in (1, 2, 3)
}
EPISODES = {"dev_every": 2, "shot": 2}


def run_finetuning(folder, model, examples, **keys):
    job = job_in(folder, model, finetune=EPISODES, **keys)
    finetune(job, Location.of(model), {}, examples, examples[::2], ignore_progress)


def everything(folder, steady, noisy, examples):
    from kshot.trainer.zero import ZeroEngine

    def save(tensors, name):
        if World.current().is_leader:
            save_file(tensors, folder / name)

    for name, keys in SETUPS.items():
        for chunk_tokens in 10_000, 90:
            encoder = Encoder(steady.load().network).train()
            engine = ZeroEngine(encoder, steady.settings, *keys.values())
            steady.accumulate(engine, chunk_tokens)
            engine.step(lr=0.0)
            save(engine.moments("exp_avg"), f"{name}-{chunk_tokens}")

        encoder = Encoder(steady.load().network, torch.float16).train()
        engine = ZeroEngine(encoder, steady.settings, *keys.values())
        scale = LossScale(factor=2.0**40 if World.current().is_leader else 256)
        scaler = LossScaler(engine, World.current(), scale)
        for _ in "overflowing", "clean":
            steady.accumulate(engine, 10_000, scaled=scaler.scaled)
            scaler.before_update()
            engine.step(lr=0.0)
            scale.factor = 256
        save(engine.moments("exp_avg"), f"{name}-fp16")

        noisy.run(folder / f"{name}-unbroken", **keys)
        noisy.run(folder / f"{name}-resumed", interrupt_at=4, **keys)
        assert noisy.run(folder / f"{name}-resumed", **keys) == [3, 4, 5, 6]
        steady.run(folder / f"{name}-2-to-1", interrupt_at=4, **keys)
        assert steady.run(folder / f"{name}-1-to-2", **keys) == [3, 4, 5, 6]
    run_finetuning(folder / "episodes", steady.model, examples, zero=3, chunk_tokens=150)


@pytest.fixture(scope="module")
def steady(bert_without_dropout, shards):
    return Pretraining(bert_without_dropout, shards)


@pytest.fixture(scope="module")
def results(tmp_path_factory, steady, bert, shards, examples):
    folder = tmp_path_factory.mktemp("ranks")
    assert len(shards.manifest.shards) == 1  # so both ranks must finish on one shard
    steady.run(folder / "alone")
    for name in SETUPS:
        steady.run(folder / f"{name}-1-to-2", interrupt_at=4)
    on_two_ranks(everything, folder, steady, Pretraining(bert, shards), examples)
    return folder


def gradients_in(file):
    """After one step, Adam's first moment is a tenth of the gradient that it was given."""
    return {name: 10 * moment for name, moment in load_file(file).items()}


@pytest.mark.parametrize("chunk_tokens", [10_000, 90])
@pytest.mark.parametrize("name", SETUPS)
def test_gradients_equal_one_plain_batchs(results, steady, name, chunk_tokens):
    found = gradients_in(results / f"{name}-{chunk_tokens}")
    torch.testing.assert_close(found, steady.plain_gradients(), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("name", SETUPS)
def test_fp16_recovers_from_an_overflow_on_one_rank(results, steady, name):
    found = gradients_in(results / f"{name}-fp16")
    torch.testing.assert_close(found, steady.plain_gradients(), rtol=0.05, atol=0.02)


@pytest.mark.parametrize("name", SETUPS)
def test_an_interrupted_run_ends_with_the_unbroken_runs_weights(results, name):
    resumed, unbroken = (weights_in(results / f"{name}-{run}") for run in ("resumed", "unbroken"))
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)


@pytest.mark.parametrize("name", SETUPS)
def test_a_run_resumes_on_another_number_of_workers(results, steady, name):
    assert steady.run(results / f"{name}-2-to-1") == [3, 4, 5, 6]
    assert_same_weights(results / f"{name}-2-to-1", results / "alone")
    assert_same_weights(results / f"{name}-1-to-2", results / "alone")


def test_one_episode_split_over_two_ranks_trains_as_on_one(results, steady, examples, tmp_path):
    run_finetuning(tmp_path, steady.model, examples)
    assert_same_weights(results / "episodes", tmp_path)


def test_zero_on_one_worker_needs_no_launcher(results, steady, tmp_path):
    for stage in 2, 3:  # twice, as when one process pre-trains and then fine-tunes
        steady.run(tmp_path / str(stage), zero=stage)
        assert_same_weights(tmp_path / str(stage), results / "alone")


STOCK_OUTPUTS = """
import sys
from safetensors.torch import save_file
from transformers import AutoModelForMaskedLM, AutoTokenizer
folder, output = sys.argv[1:]
ids = AutoTokenizer.from_pretrained(folder)("[E1] a [/E1] b", return_tensors="pt").input_ids
model, report = AutoModelForMaskedLM.from_pretrained(folder, output_loading_info=True)
assert not any(report.values()) and "kshot" not in sys.modules
save_file({"ids": ids, "logits": model(ids).logits.detach()}, output)
"""


def test_a_zero3_model_loads_in_a_new_process_with_the_same_outputs(results, steady, tmp_path):
    command = [
        sys.executable,
        "-c",
        STOCK_OUTPUTS,
        results / "zero3-1-to-2/model",
        tmp_path / "out",
    ]
    subprocess.run(command, check=True)
    found, model = load_file(tmp_path / "out"), steady.load()
    assert found["ids"][0, 1] == model.tokenizer.convert_tokens_to_ids("[E1]")
    untrained = model.network(found["ids"]).logits
    model.network.load_state_dict(weights_in(results / "alone"), strict=False)
    torch.testing.assert_close(
        found["logits"], model.network(found["ids"]).logits, rtol=0, atol=1e-4
    )
    assert not torch.allclose(found["logits"], untrained, atol=1e-2)
