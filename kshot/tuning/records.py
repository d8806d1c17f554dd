"""What a search leaves for a person: a ranked table, TensorBoard's view, and the best recipe."""

import csv
import io
import json
from typing import Any

from kshot.configs.loading import as_yaml
from kshot.configs.schema import Settings
from kshot.data_pipeline.storage import Location, without_credentials
from kshot.trainer.trials import Trial

TABLE, BEST = "trials.csv", "best.yaml"
_FORMULA_STARTS = tuple("=+-@\t\r")


def describe_trial(trial: Trial) -> str:
    score = "" if trial.score is None else f"dev {100 * trial.score:.2f}  "
    values = " ".join(f"{key}={value}" for key, value in _shown(trial).items())
    return f"{score}{values}  {trial.status}"


def write_records(output: Location, trials: list[Trial], best: Settings) -> dict[str, Any]:
    """`trials` come best first. Returns the search's part of `metrics.json`."""
    rows = [
        {"rank": rank, "dev": t.score, **_shown(t), "status": t.status, "seconds": t.seconds}
        for rank, t in enumerate(trials, start=1)
    ]
    writer = csv.DictWriter(
        table := io.StringIO(), list(dict.fromkeys(key for row in rows for key in row))
    )
    writer.writeheader()
    writer.writerows({key: _inert(cell) for key, cell in row.items()} for row in rows)
    (output / TABLE).write(table.getvalue().encode())
    (output / BEST).write(without_credentials(as_yaml(best, "overwrite", "tune")).encode())
    _write_hparams(output / "tensorboard" / "trials", trials)
    return {"dev": trials[0].score, "best": _shown(trials[0]), "trials": len(trials)}


def _write_hparams(folder: Location, trials: list[Trial]) -> None:
    from torch.utils.tensorboard import SummaryWriter

    folder.remove_folder()
    with folder.uploading() as local, SummaryWriter(local) as writer:
        for trial in trials:
            if trial.score is not None:
                figures = {"dev": trial.score, "percent trained": trial.percent}
                writer.add_hparams(_shown(trial), figures, run_name=trial.name)


def _shown(trial: Trial) -> dict[str, Any]:
    def shown(value: Any) -> Any:
        if isinstance(value, int | float):
            return value
        return without_credentials(value if isinstance(value, str) else json.dumps(value))

    return {key: shown(value) for key, value in trial.point.items()}


def _inert(cell: object) -> object:
    """A spreadsheet would run a template that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
