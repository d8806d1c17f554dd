"""`pytest -m gpu`: the CUDA paths against the plain computation on the CPU."""

import pytest
import torch

from kshot.trainer.encoder import Encoder
from kshot.trainer.engine import Engine
from kshot.trainer.world import join_process_group
from tests.tiny import make_model, make_shards
from tests.trainer.rig import Pretraining, weights_in

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]


@pytest.fixture(scope="module")
def rig(tmp_path_factory, examples):
    """Flash attention needs heads whose width is a multiple of 8."""
    model = make_model(tmp_path_factory.mktemp("wide"), "bert", dropout=0.0, width=48)
    return Pretraining(model, make_shards(tmp_path_factory.mktemp("shards"), model, [examples]))


def assert_gradients_agree(rig, engine, dtype):
    engine.step(lr=0.0)
    found, expected = engine.moments("exp_avg"), rig.plain_gradients()
    found, expected = (torch.cat([g[k].flatten() for k in found]) for g in (found, expected))
    error = (10 * found - expected).norm() / expected.norm()
    assert error < (1e-3 if dtype == torch.float32 else 0.1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_gradients_equal_the_cpus(rig, dtype, is_compiled):
    engine = Engine(Encoder(rig.load().network, dtype).cuda().train(), rig.settings)
    if is_compiled:
        engine.encoder.architecture.compile_training()
    for _ in range(3):  # a CUDA graph is warmed up, recorded, and then replayed
        engine.optimizer.zero_grad()
        rig.accumulate(engine, chunk_tokens=10_000)
    assert_gradients_agree(rig, engine, dtype)


@pytest.mark.parametrize(("stage", "offload"), [(0, False), (1, False), (2, True), (3, False)])
def test_zero_gives_the_same_gradients(rig, stage, offload):
    from kshot.trainer.zero import ZeroEngine

    join_process_group()
    engine = ZeroEngine(Encoder(rig.load().network).cuda().train(), rig.settings, stage, offload)
    rig.accumulate(engine, chunk_tokens=90)
    assert_gradients_agree(rig, engine, torch.float32)


def test_a_step_never_waits_for_the_gpu(rig):
    engine = Engine(Encoder(rig.load().network, torch.bfloat16).cuda().train(), rig.settings)
    try:
        for mode in "default", "error":
            torch.cuda.set_sync_debug_mode(mode)
            figures = rig.accumulate(engine, chunk_tokens=10_000)
            engine.step(lr=1e-4)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert figures["loss"].isfinite()


def test_an_interrupted_run_resumes(rig, tmp_path):
    rig.run(tmp_path / "unbroken")
    rig.run(tmp_path / "resumed", interrupt_at=4)
    assert rig.run(tmp_path / "resumed") == [3, 4, 5, 6]
    resumed, unbroken = (weights_in(tmp_path / name) for name in ("resumed", "unbroken"))
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=1e-3)
