"""The one training loop. Every worker runs it, under Ray Train, under torchrun or alone."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from transformers import PreTrainedModel

from kshot.configs.errors import InputError
from kshot.configs.schema import Optimization, TrainingSettings
from kshot.data_pipeline.batches import Batch
from kshot.trainer.checkpoints import Checkpoints, Snapshot, TrainingState
from kshot.trainer.encoder import Encoder
from kshot.trainer.engine import MOMENTS, Engine, Tensors
from kshot.trainer.gradients import accumulate_gradients
from kshot.trainer.hardware import activation_budget, using_threads
from kshot.trainer.job import Job
from kshot.trainer.loss_scaling import LossScaler
from kshot.trainer.memory import reusing_memory
from kshot.trainer.monitor import monitoring
from kshot.trainer.objective import Objective, Validation
from kshot.trainer.progress import DEV, SAVED, OnProgress, Progress, ignore_progress
from kshot.trainer.world import World, join_process_group

LOG_EVERY = 10


def train(
    model: PreTrainedModel, objective: Objective, job: Job[Any], on_progress: OnProgress
) -> tuple[Tensors, TrainingState]:
    """Trains from the latest checkpoint. The leader gets the best weights on dev, or the last."""
    settings, world, validation = job.settings, World.current(), objective.validation
    snapshot = job.checkpoints.load() if job.keeps_model else Snapshot()
    state, best_weights = snapshot.state, snapshot.best_weights
    if len(set(*world.exchange(state.step))) > 1:
        raise InputError(
            f"the workers see different checkpoints: {job.checkpoints.folder} is not shared"
        )
    tensorboard = job.tensorboard if world.is_leader else None
    report = on_progress if world.is_leader else ignore_progress

    with (
        torch.random.fork_rng(devices=[]),
        reusing_memory(),
        using_threads(settings.threads),
        monitoring(objective.name, tensorboard, state.step) as monitor,
    ):
        engine = _start_engine(model, objective, settings, snapshot)
        del snapshot  # three copies of the model, which the engine now holds
        scaler = LossScaler(engine, world, state.loss_scale)
        chunk_tokens = _chunk_tokens(settings, engine.encoder)
        if validation and not objective.steps:
            state.best_score = _validate(engine, validation)
            report(Progress(objective.name, 0, 0, {DEV: state.best_score}))

        monitor.restart_clock()
        for step, batch in _prefetched(objective, state.step, world):
            figures = accumulate_gradients(
                engine,
                world,
                batch,
                objective.loss,
                chunk_tokens=chunk_tokens,
                seed=settings.seed,
                step=step,
                scaled=scaler.scaled,
            )
            lr = learning_rate(objective.optimization, step, objective.steps)
            scaler.before_update()
            engine.step(lr)
            monitor.add(figures | {"lr": lr})
            state.step = step

            is_last, news = step == objective.steps, {}
            validate = validation and (step % validation.every == 0 or is_last)
            save = job.keeps_model and step % settings.checkpoint.every == 0 and not is_last
            if step % LOG_EVERY == 0 or validate or save or is_last:
                news = monitor.log(step)
                if validation and validate:
                    news[DEV] = score = _validate(engine, validation)
                    monitor.write(step, {DEV: score})
                    if state.best_score is None or score > state.best_score:
                        state.best_step, state.best_score = step, score
                        best_weights = engine.weights() if job.keeps_model else {}
                state.history.append({"step": step} | news)
                if save:
                    _save(engine, world, job.checkpoints, state, best_weights)
                    monitor.publish()
                    news[SAVED] = step
                monitor.restart_clock()
            report(Progress(objective.name, step, objective.steps, news))

        weights = engine.weights() if state.best_step is None else best_weights
        return _finite(weights, state.step), state


def _prefetched(objective: Objective, done: int, world: World) -> Iterator[tuple[int, Batch]]:
    """Each batch is read and built during the step before it."""
    with ThreadPoolExecutor(1) as thread:
        upcoming = (
            (step, thread.submit(objective.batch, step, world.rank, world.size))
            for step in range(done + 1, objective.steps + 1)
        )
        current = next(upcoming, None)
        while current:
            step, batch = current[0], current[1].result()
            current = next(upcoming, None)
            yield step, batch


def learning_rate(settings: Optimization, step: int, steps: int) -> float:
    """Steps count from 1. Neither the first nor the last is wasted on a rate of zero."""
    warmup = round(settings.warmup * steps)
    if step <= warmup:
        return settings.lr * step / warmup
    return settings.lr * (steps - step + 1) / (steps - warmup)


def _start_engine(
    model: PreTrainedModel,
    objective: Objective,
    settings: TrainingSettings,
    snapshot: Snapshot,
) -> Engine:
    # Weights go in first: ZeRO copies them into its partitions as it starts.
    model.load_state_dict(snapshot.weights, strict=False)
    encoder = Encoder.on_device(model, settings.precision, objective.head).train()
    if settings.compile:
        encoder.architecture.compile_training()
    if World.current().size == 1 and settings.zero is None and not settings.offload:
        engine = Engine(encoder, objective.optimization)
    else:
        from kshot.trainer.zero import ZeroEngine

        join_process_group()
        stage = 1 if settings.zero is None else settings.zero
        engine = ZeroEngine(encoder, objective.optimization, stage, settings.offload)
    if snapshot.moments:
        updates = snapshot.state.step - snapshot.state.loss_scale.skipped_steps
        engine.restore_moments(snapshot.moments, updates)
    return engine


def _chunk_tokens(settings: TrainingSettings, encoder: Encoder) -> int:
    if settings.compile:  # a CUDA graph's next run overwrites the gradients of the last
        return sys.maxsize
    fitting = activation_budget(encoder.device) // encoder.activation_bytes_per_token
    return settings.chunk_tokens or fitting


def _validate(engine: Engine, validation: Validation) -> float:
    engine.encoder.eval()
    score = validation.score(engine.forward)
    engine.encoder.train()
    return score


def _save(
    engine: Engine, world: World, checkpoints: Checkpoints, state: TrainingState, best: Tensors
) -> None:
    moments = {kind: engine.moments(kind) for kind in MOMENTS}
    snapshot = Snapshot(state, _finite(engine.weights(), state.step), moments, best)
    if world.is_leader:
        checkpoints.save(snapshot)
    world.barrier()


def _finite(weights: Tensors, step: int) -> Tensors:
    """A gradient can overflow while the loss is finite, and must not replace a good checkpoint."""
    if not all(tensor.sum().isfinite() for tensor in weights.values()):
        raise InputError(f"the weights are not finite by step {step}; lower the learning rate")
    return weights
