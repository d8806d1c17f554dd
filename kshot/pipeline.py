"""Running stages in order: each is skipped if done, resumed if begun, and refused if stale."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import yaml

from kshot.configs.errors import InputError
from kshot.configs.loading import load_settings
from kshot.configs.schema import Settings
from kshot.console import note, showing_progress
from kshot.data_pipeline.storage import Location, without_credentials
from kshot.execution import Executor
from kshot.relations.plan import plan_stages
from kshot.stage import METRICS, Stage

_CONFIG_HEADER = b"# The settings of the last kshot command on this folder.\n"


def run(
    recipe: str | Path, overrides: Mapping[str, Any] | None = None, **keys: Any
) -> dict[str, Any]:
    """As `kshot run`, and returns the metrics. Keys may be dotted, or nested as dictionaries."""
    return run_stages(load_settings(str(recipe), {**(overrides or {}), **keys}), None)


def run_stages(settings: Settings, goal: str | None) -> dict[str, Any]:
    """Runs what the recipe has inputs for, up to `goal`. Under torchrun, every rank calls this."""
    output = Location.of(settings.output)
    with ExitStack() as stack:
        executor = Executor(settings, stack)
        stages = plan_stages(settings, goal, executor)
        pending = [stage for stage in stages if not stage.output.is_done()]
        if not settings.overwrite:
            _refuse_to_destroy(pending, output)
        executor.barrier()
        if executor.is_leader:
            _write_config(settings, output)
        for stage in stages:
            if stage not in pending:
                note(f"{stage.name}: already done, in {stage.output.folder}")
                continue
            note(f"{stage.name}: {stage.doing}")
            with showing_progress() as show:
                stage.run(show)
        if not executor.is_leader:
            return {}
    metrics: dict[str, Any] = {}
    for stage in stages:
        metrics |= stage.metrics()
    (output / METRICS).write_json(metrics)
    return metrics


def _refuse_to_destroy(stages: list[Stage], output: Location) -> None:
    conflicts = [conflict for stage in stages if (conflict := stage.conflict())]
    config, metrics = output / "config.yaml", output / METRICS
    if not (config.exists() and config.read().startswith(_CONFIG_HEADER)):
        conflicts += [
            f"{file} was not made by kshot" for file in (config, metrics) if file.exists()
        ]
    if conflicts:
        raise InputError(f"{conflicts[0]}; choose another output, or add overwrite=true")


def _write_config(settings: Settings, output: Location) -> None:
    text = yaml.safe_dump(settings.model_dump(exclude={"overwrite"}), sort_keys=False)
    try:
        output.make_folder()
        (output / "config.yaml").write(_CONFIG_HEADER + without_credentials(text).encode())
    except OSError as error:
        raise InputError(f"cannot write to {output}: {error}") from None
