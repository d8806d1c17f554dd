"""`kshot submit`: a command's settings as a job on a cluster."""

import sys
from pathlib import Path

from kshot.cluster.jobs import Jobs, jobs_at
from kshot.configs.errors import InputError
from kshot.configs.loading import as_yaml, settings_from, values_of
from kshot.configs.paths import absolute, with_paths
from kshot.configs.schema import Settings
from kshot.console import note
from kshot.data_pipeline.storage import without_credentials

_PACKAGE = Path(__file__).parent


def submit(address: str, command: str, settings: Settings, detach: bool) -> int:
    """Returns the job's exit status."""
    shipped = settings_from(
        with_paths(values_of(settings), _as_seen_by_the_job) | {"address": None}
    )
    output = without_credentials(shipped.output).rstrip("/")
    with jobs_at(address) as jobs:
        for job in jobs.list():
            if job.is_active and job.output == output:
                raise InputError(f"job {job.id} is writing to {output}; attach to it, or stop it")
        job_id = jobs.submit(command, as_yaml(shipped), output)
        if detach:
            print(job_id)
            return 0
        note(f"submitted {job_id}")
        return follow(jobs, job_id)


def follow(jobs: Jobs, job: str) -> int:
    try:
        return jobs.follow(job, lambda text: print(text, end="", flush=True))
    except KeyboardInterrupt:
        note(f"{job} goes on: see `kshot attach {job}` and `kshot stop {job}`")
        sys.exit(130)


def _as_seen_by_the_job(path: str) -> str:
    """The demo's sample travels with the package, into the job's working directory."""
    is_bundled = Path(path).is_relative_to(_PACKAGE)
    return str(Path(path).relative_to(_PACKAGE.parent)) if is_bundled else absolute(path)
