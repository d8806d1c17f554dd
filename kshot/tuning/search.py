"""One search: the shared stages, the trials, and a whole run with the best one's settings."""

import re
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from typing import Any

from kshot.configs.errors import InputError
from kshot.configs.loading import MethodSettings, with_values
from kshot.configs.schema import TrainingSettings
from kshot.configs.tuning import Space
from kshot.console import note
from kshot.data_pipeline.outputs import Output
from kshot.data_pipeline.storage import Location, joined_uri
from kshot.execution import Executor, RayExecutor, executor_for
from kshot.pipeline import complete, pending_among, plan, run_stages
from kshot.stage import METRICS, AnyStage
from kshot.trainer.progress import OnProgress, ignore_progress
from kshot.trainer.trials import Trial, TrialLog, ranked
from kshot.tuning.records import BEST, TABLE, describe_trial, write_records
from kshot.tuning.space import count_shared, searched_files, training_stages, typed_space


@dataclass(frozen=True)
class Attempt:
    """One trial, as its actor runs it. Stages that it does not share go to a folder of its own."""

    settings: MethodSettings
    shared: int
    workers: int | None

    def __call__(self, trial: Trial, on_progress: OnProgress) -> None:
        from kshot.trainer.hardware import cpu_threads

        trial.threads = None if self.workers else cpu_threads()
        with ExitStack() as stack:
            executor = RayExecutor(self.settings, stack, True) if self.workers else Executor()
            *earlier, last = self.own_stages(trial, executor)
            for stage in earlier:
                if not stage.output.is_done():
                    stage.run(ignore_progress)
            last.try_out(on_progress)

    def folder(self, trial: Trial) -> Location:
        return Location.of(self.settings.output) / "checkpoints" / f"trial-{trial.name}"

    def own_stages(self, trial: Trial, executor: Executor) -> list[AnyStage]:
        stages = training_stages(with_values(self.settings, trial.point), executor)[self.shared :]
        for stage in stages:
            stage.move_to(self.folder(trial))
        return stages


def search(settings: MethodSettings, stack: ExitStack) -> dict[str, Any]:
    """The best run's metrics, with the search's own under `tune`."""
    output, executor = Location.of(settings.output), executor_for(settings, stack)
    space = typed_space(settings)
    if isinstance(settings, TrainingSettings) and not settings.dev:
        raise InputError("set dev: trials are ranked on it, and never on test")
    settings = _with_prompt_chosen(settings, executor)
    stages = training_stages(settings, executor)
    shared = count_shared(settings, space, stages)
    pending = pending_among(stages[:shared], settings)
    log = _open_log(settings, space, stages, shared)
    executor.connect()
    complete(stages[:shared], pending)

    # The number of workers decides the dropout masks, so the best run keeps the trials' number.
    workers = executor.fewest_workers
    pinned = with_values(settings, {"workers": workers} if hasattr(settings, "workers") else {})
    needs_ray = workers > 1 or any(stage.needs_ray for stage in stages[shared:])
    attempt = Attempt(pinned, shared, workers if needs_ray else None)
    trials = _run_trials(attempt, space, log)
    if not trials or trials[0].percent < 100 or trials[0].error:
        cause = next((trial.error for trial in trials if trial.error), "raise tune.minutes")
        raise InputError(f"no trial finished: {cause}")

    best = with_values(pinned, trials[0].point)
    if isinstance(best, TrainingSettings) and not best.threads:
        best = with_values(best, {"threads": trials[0].threads})
    # No recipe can make an encoder that an earlier command left, so this one starts from it.
    adopted = [stage.folder_name for stage in stages if stage.is_adopted and stage.makes_model]
    starts = {"model": joined_uri(settings.output, adopted[0])} if adopted else {}
    summary = write_records(output, trials, with_values(best, starts))
    _keep_earlier_stages(attempt, trials[0], output)
    metrics = run_stages(best.model_copy(update={"overwrite": True}), "finetune")
    (output / METRICS).write_json(metrics := metrics | {"tune": summary})
    return metrics


def _with_prompt_chosen(settings: MethodSettings, executor: Executor) -> MethodSettings:
    """As in LM-BFF, prompts are ranked once, at the recipe's own settings."""
    from kshot.texts.prompt_search import PromptSearch

    first = plan(settings, "finetune", executor)[0]
    if not isinstance(first, PromptSearch):
        return settings
    if first.settings.search.ensemble > 1:
        raise InputError(
            "an ensemble cannot be tuned: tune one model, and `kshot run` the ensemble"
        )
    complete([first], pending_among([first], settings))
    return with_values(settings, first.choice())


def _open_log(
    settings: MethodSettings, space: Space, stages: list[AnyStage], shared: int
) -> TrialLog:
    """A search that is resumed owns the model in `output`. A new one must not replace any."""
    output = Location.of(settings.output)
    log = Output(output / "trials", stages[-1].output.fingerprint | searched_files(space))
    if not log.is_done():
        ours = [stage.folder for stage in stages[shared:]]
        ours += [output / "checkpoints" / folder.name for folder in ours]
        ours += [output / name for name in ("scores", TABLE, BEST)]
        taken = log.conflict() or next((f"{p} exists" for p in ours if p.exists()), None)
        if taken and not settings.overwrite:
            raise InputError(f"{taken}; choose another output, or add overwrite=true")
        with log.writing():
            pass
    return TrialLog(log.folder)


def _run_trials(attempt: Attempt, space: Space, log: TrialLog) -> list[Trial]:
    from kshot.cluster.tune import Search, run_trials

    settings, ended = attempt.settings, count(1)
    holding: list[Trial] = []  # the best so far, whose folders stay

    def on_trial(trial: Trial, total: int) -> None:
        note(f"  {next(ended)}/{total}  {describe_trial(trial)}")
        best, *_ = holding[:] = ranked([*holding, trial])
        for beaten in [each for each in holding if each.rank != best.rank or each.error]:
            attempt.folder(beaten).remove_folder()
            holding.remove(beaten)

    note(f"tune: {settings.tune.algorithm} search over {', '.join(space) or 'one point'}")
    planned = Search(attempt, space, settings.tune, settings.seed, attempt.workers)
    trials = run_trials(planned, log, on_trial)
    tried = {trial.name for trial in trials}
    trials = ranked(trials + [earlier for earlier in log.trials() if earlier.name not in tried])
    for tied in holding:
        if tied.name != trials[0].name:
            attempt.folder(tied).remove_folder()
    if trials and settings.tune.algorithm == "optuna":  # which will not propose them again
        for folder in (best := attempt.folder(trials[0])).parent.children():
            if re.fullmatch(r"trial-\w{12}-\w+", folder.name) and folder != best:
                folder.remove_folder()
    return trials


def _keep_earlier_stages(attempt: Attempt, best: Trial, output: Location) -> None:
    """The best trial's shards and encoder need not be made again."""
    for stage in attempt.own_stages(best, Executor())[:-1]:
        if stage.output.is_done():
            with Output(output / stage.folder_name, stage.output.fingerprint).writing() as draft:
                stage.folder.copy_to(draft)
    if (curves := attempt.folder(best) / "tensorboard").exists():
        curves.copy_to(output / "tensorboard")
    attempt.folder(best).remove_folder()
