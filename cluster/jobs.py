"""Ray's Jobs API: shipping a command to a cluster, and following it."""

import asyncio
import logging
import secrets
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

from aiohttp import ClientError
from ray.exceptions import AuthenticationError
from ray.job_submission import JobSubmissionClient

from kshot.cluster.package import staged_package
from kshot.cluster.session import environment
from kshot.configs.errors import InputError

_RECIPE = "recipe.yaml"
_SECONDS_BETWEEN_POLLS = 0.2


class Job(NamedTuple):
    id: str
    status: str
    started: datetime
    command: str
    output: str

    @property
    def is_active(self) -> bool:
        return self.status in ("PENDING", "RUNNING")


class Jobs:
    def __init__(self, client: JobSubmissionClient) -> None:
        self._client = client

    def submit(self, command: str, recipe: str, output: str) -> str:
        """The recipe goes as a file: Ray logs and lists a job's command line and environment."""
        with staged_package() as folder:
            (folder / _RECIPE).write_text(recipe, encoding="utf-8")
            return str(
                self._client.submit_job(
                    entrypoint=shlex.join(["python", "-m", "kshot", command, _RECIPE]),
                    submission_id=f"kshot-{secrets.token_hex(4)}",
                    runtime_env={"working_dir": str(folder)},
                    metadata={"kshot": command, "output": output},
                )
            )

    def list(self) -> list[Job]:
        """kshot's jobs, oldest first."""
        jobs = [
            Job(
                str(job.submission_id),
                job.status.value,
                datetime.fromtimestamp((job.start_time or 0) // 1000),
                job.metadata["kshot"],
                job.metadata["output"],
            )
            for job in self._client.list_jobs()
            if job.metadata and "kshot" in job.metadata
        ]
        return sorted(jobs, key=lambda job: job.started)

    def follow(self, job: str, write: Callable[[str], object]) -> int:
        """Writes the whole log as it grows, and returns the job's exit status."""

        async def copy_log() -> None:
            async for text in self._client.tail_job_logs(job):
                write(text)

        self._require(job)
        asyncio.run(copy_log())
        self._wait(job)
        info = self._client.get_job_info(job)
        if info.status == "SUCCEEDED":
            return 0
        if info.driver_exit_code not in (1, 2):  # with those, the log has the cause
            reason = (info.message or "").partition("\n")[0]
            write(f"{job} {info.status.value.lower()}. {reason}\n")
        return 2 if info.driver_exit_code == 2 else 1

    def stop(self, job: str) -> None:
        self._require(job)
        self._client.stop_job(job)
        self._wait(job)

    def _require(self, job: str) -> None:
        if job not in [each.id for each in self.list()]:
            raise InputError(f"the cluster has no job '{job}'; `kshot jobs` lists them")

    def _wait(self, job: str) -> None:
        while not self._client.get_job_status(job).is_terminal():
            time.sleep(_SECONDS_BETWEEN_POLLS)


@contextmanager
def jobs_at(address: str) -> Iterator[Jobs]:
    if not address.startswith(("http://", "https://")):
        raise InputError(f"expected the dashboard's URL, such as http://head:8265, got {address}")
    logging.disable(logging.INFO)  # Ray's client sets its own loggers' levels
    try:
        # Ray lets the environment overrule the address that it is given.
        with environment({"RAY_API_SERVER_ADDRESS": address}):
            yield Jobs(JobSubmissionClient(address))
    except AuthenticationError:
        raise InputError(
            f"{address} refused the request: put the cluster's token in RAY_AUTH_TOKEN, "
            "or in ~/.ray/auth_token"
        ) from None
    except (RuntimeError, ClientError) as error:
        raise InputError(f"{address}: {error}") from None
    finally:
        logging.disable(logging.NOTSET)
