"""Running trials on Ray Tune.

Tune's own resume unpickles its folder. Here a search simply starts again, and a trial that the log
knows replays its scores, which also brings ASHA and Optuna back to where they were.
"""

import gc
import json
import logging
import math
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler

from kshot.cluster.nodes import Capacity, Resources
from kshot.cluster.session import environment
from kshot.cluster.spaces import Config, TuneSpace
from kshot.configs.errors import InputError
from kshot.configs.tuning import Space, Tune
from kshot.trainer.progress import DEV, OnProgress, Progress
from kshot.trainer.trials import Trial, TrialLog, name_of

_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
}
_REDUCTION = 3  # the best third goes on, after a ninth of the steps and after a third


@dataclass(frozen=True)
class Search:
    attempt: Callable[[Trial, OnProgress], None]
    """Trains with the trial's values. Its progress has the scores, the last at its end."""
    space: Space
    settings: Tune
    seed: int
    workers: int | None = None
    """How many workers an attempt starts for itself, if it does not train in its own process."""


def run_trials(
    search: Search, log: TrialLog, on_trial: Callable[[Trial, int], None]
) -> list[Trial]:
    """The trials that ended, in the order proposed. `on_trial` also gets their planned number."""
    space, settings = TuneSpace(search.space, search.settings), search.settings
    resources, at_once = _placement(search, space.size)
    trainable = tune.with_parameters(_run_trial, search=search, log=log)
    recorder = _Recorder(space, log, on_trial)
    asha = ASHAScheduler(
        "percent", max_t=100, grace_period=100 // _REDUCTION**2, reduction_factor=_REDUCTION
    )
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as scratch, environment(_TUNE_SETTINGS):
        tune.Tuner(
            tune.with_resources(trainable, tune.PlacementGroupFactory([resources])),
            param_space=space.domains(),
            tune_config=tune.TuneConfig(
                metric="score",
                mode="max",
                search_alg=space.searcher(search.seed, [t.point for t in log.trials()], at_once),
                scheduler=asha if settings.asha else None,
                num_samples=1 if space.is_grid else settings.trials,
                time_budget_s=settings.minutes and 60 * settings.minutes,
                reuse_actors=search.workers is None,  # a stopped trial's workers end with its actor
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[recorder],
                failure_config=tune.FailureConfig(max_failures=2),
            ),
        ).fit()
    return recorder.ended()


def _placement(search: Search, trials: int) -> tuple[Resources, int]:
    """One trial's resources, and how many trials run at once."""
    capacity, settings = Capacity.now(), search.settings
    if search.workers:
        # Tune does not count a trial's own workers, so the trial must leave them every core.
        room = capacity.room(capacity.share(search.workers))
        return {"memory": 1}, max(1, room // search.workers)
    if capacity.kind == "GPU":
        share = {"GPU": math.floor(1e4 / settings.per_gpu) / 1e4}
        return share, min(trials, capacity.limit * settings.per_gpu)
    share = capacity.share(min(trials, settings.per_node * len(capacity.by_node)))
    return share, max(1, min(capacity.room(share), settings.per_node * len(capacity.by_node)))


def _run_trial(config: Config, search: Search, log: TrialLog) -> None:
    point, started = TuneSpace(search.space, search.settings).point(config), time.monotonic()
    if (earlier := log.find(point)) and (earlier.percent == 100 or search.settings.asha):
        for percent in earlier.scores:
            _report(earlier, percent)
        return
    # A point may be drawn twice at once. But for Optuna's, a trial keeps its number on a resume.
    number = tune.get_context().get_trial_id().rpartition("_")[2]
    trial = Trial(name=f"{name_of(point)}-{number}", point=point)

    def on_progress(progress: Progress) -> None:
        if DEV in progress.figures:
            percent = 100 * progress.done // progress.total if progress.total else 100
            trial.scores[percent] = max([progress.figures[DEV], *trial.scores.values()])
            trial.seconds = round(time.monotonic() - started, 1)
            if percent < 100:
                _report(trial, percent)

    gc.collect()  # the last trial's model
    try:
        search.attempt(trial, on_progress)
    except InputError as error:  # such as a diverged loss, which Tune would retry
        trial.error = str(error)
        tune.report({"score": -math.inf, "trial": trial.model_dump_json(exclude={"point"})})
    else:
        _report(trial, 100)


def _report(trial: Trial, percent: int) -> None:
    record = trial.model_dump_json(exclude={"point"})
    tune.report({"score": trial.scores[percent], "percent": percent, "trial": record})


class _Recorder(tune.Callback):
    """Trials that the time budget cuts short are not recorded, so a resumed search repeats them."""

    def __init__(
        self, space: TuneSpace, log: TrialLog, on_trial: Callable[[Trial, int], None]
    ) -> None:
        self._space, self._log, self._on_trial = space, log, on_trial
        self._ended: dict[int, Trial] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return tune.Callback, ()  # Tune pickles its callbacks, to a file that nothing reads

    def ended(self) -> list[Trial]:
        in_order = [trial for _, trial in sorted(self._ended.items())]
        return list({name_of(trial.point): trial for trial in in_order}.values())

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._add(trials.index(trial), trial.config, **json.loads(trial.last_result["trial"]))

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        cause = Path(trial.error_file).read_text().strip().rpartition("\n")[2]
        self._add(trials.index(trial), trial.config, name=trial.trial_id, error=cause)

    def _add(self, place: int, config: Config, **record: Any) -> None:
        self._ended[place] = trial = Trial(point=self._space.point(config), **record)
        self._log.add(trial)
        self._on_trial(trial, self._space.size)
