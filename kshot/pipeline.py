"""Running stages in order: each is skipped if done, resumed if begun, and refused if stale."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from kshot.configs.errors import InputError
from kshot.configs.loading import MethodSettings, as_yaml, with_absolute_paths
from kshot.configs.relations import RelationSettings
from kshot.configs.schema import Settings
from kshot.console import note, showing_progress
from kshot.data_pipeline.storage import Location, without_credentials
from kshot.execution import Executor, executor_for
from kshot.frames import settings_with_frames
from kshot.report.page import REPORT, render_report
from kshot.stage import METRICS, AnyStage

CONFIG = "config.yaml"
_CONFIG_HEADER = b"# The settings of the last kshot command on this folder.\n"


def run(
    recipe: str | Path, overrides: Mapping[str, Any] | None = None, **keys: Any
) -> dict[str, Any]:
    """As `kshot run`, and returns the metrics. Keys may be dotted, or nested as dictionaries."""
    return run_stages(settings_with_frames(recipe, {**(overrides or {}), **keys}), None)


def run_stages(settings: MethodSettings, goal: str | None) -> dict[str, Any]:
    """Runs what the recipe has inputs for, up to `goal`. Under torchrun, every rank calls this."""
    settings, output = with_absolute_paths(settings), Location.of(settings.output)
    with ExitStack() as stack:
        executor = executor_for(settings, stack)
        stages = plan(settings, goal, executor)
        pending = pending_among(stages, settings)
        executor.barrier()
        # Repeating an early stage of a finished run leaves that run's summary alone.
        summarizes = executor.is_leader and bool(pending or goal in (None, "finetune"))
        if summarizes:
            _write_config(settings, output)
        complete(stages, pending)
        if not executor.is_leader:
            return {}
    (output / "checkpoints").remove_if_empty()
    metrics = {key: value for stage in stages for key, value in stage.metrics().items()}
    if not summarizes:
        return metrics
    details = {key: value for stage in stages for key, value in stage.report().items()}
    (output / METRICS).write_json(metrics)
    (output / REPORT).write(render_report(settings, _as_yaml(settings), metrics, details).encode())
    note(f"report: {output / REPORT}")
    return metrics


def plan(settings: MethodSettings, goal: str | None, executor: Executor) -> list[AnyStage]:
    if isinstance(settings, RelationSettings):
        from kshot.relations.plan import plan_stages

        return plan_stages(settings, goal, executor)

    from kshot.texts.plan import plan_text_stages

    if goal not in (None, "finetune"):
        raise InputError(f"{settings.method} has no {goal} stage; use `kshot run`")
    return plan_text_stages(settings, executor)


def pending_among(stages: list[AnyStage], settings: Settings) -> list[AnyStage]:
    """Raises if running them would destroy anything."""
    pending = [stage for stage in stages if not stage.output.is_done()]
    if not settings.overwrite:
        _refuse_to_destroy(pending, Location.of(settings.output))
    return pending


def complete(stages: list[AnyStage], pending: list[AnyStage]) -> None:
    for stage in stages:
        if stage not in pending:
            note(f"{stage.name}: already done, in {stage.output.folder}")
            continue
        note(f"{stage.name}: {stage.doing}")
        with showing_progress() as show:
            stage.run(show)


def _refuse_to_destroy(stages: list[AnyStage], output: Location) -> None:
    conflicts = [conflict for stage in stages if (conflict := stage.conflict())]
    config = output / CONFIG
    if not (config.exists() and config.read().startswith(_CONFIG_HEADER)):
        conflicts += [
            f"{file} was not made by kshot"
            for file in (config, output / METRICS, output / REPORT)
            if file.exists()
        ]
    if conflicts:
        raise InputError(f"{conflicts[0]}; choose another output, or add overwrite=true")


def _as_yaml(settings: Settings) -> str:
    return without_credentials(as_yaml(settings, "overwrite", "tune"))


def _write_config(settings: Settings, output: Location) -> None:
    try:
        output.make_folder()
        (output / CONFIG).write(_CONFIG_HEADER + _as_yaml(settings).encode())
    except OSError as error:
        raise InputError(f"cannot write to {output}: {error}") from None
