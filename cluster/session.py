"""Connecting to a Ray cluster, or starting a private one that stays on this machine."""

import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from kshot.cluster.package import staged_package
from kshot.configs.errors import InputError

_EMBEDDED_FLAG = "KSHOT_EMBEDDED_RAY"
_OBJECT_STORE_BYTES_PER_CPU = 200 << 20


def cluster_address(address: str | None) -> str | None:
    """Ray sets `RAY_ADDRESS` inside a job."""
    address = address or os.environ.get("RAY_ADDRESS")
    return None if address == "local" else address


def is_embedded() -> bool:
    return _EMBEDDED_FLAG in os.environ


@contextmanager
def connected(address: str | None, workers: int) -> Iterator[None]:
    """Uses the connection that the calling program has, if it has one."""
    address = cluster_address(address)
    with ExitStack() as stack:
        # Ray reads this as it is imported; it otherwise swaps 127.0.0.1 for the outward address.
        with environment({} if address else {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}):
            import ray

        if not ray.is_initialized():
            if address:
                _join(address)
            else:
                _start_embedded(workers, stack)
            stack.callback(ray.shutdown)
        yield


def _join(address: str) -> None:
    import ray

    try:
        with ExitStack() as stack:
            is_job = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ  # which brings its own code
            code = None if is_job else {"working_dir": str(stack.enter_context(staged_package()))}
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, runtime_env=code)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from None


def _start_embedded(workers: int, stack: ExitStack) -> None:
    import ray
    from ray._private import ray_constants, utils

    ray_constants.ENABLE_RAY_CLUSTER = False  # in case the calling program imported Ray first
    cpus = max(int(utils.get_num_cpus()), workers)
    # Examples then wait on disk. Left alone, Ray would keep them in up to 30% of all memory.
    ray_constants.DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES = cpus * _OBJECT_STORE_BYTES_PER_CPU
    private = {
        _EMBEDDED_FLAG: "1",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "off",  # one report is posted even with statistics off
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _process_token,
    }
    stack.enter_context(environment(private))
    # The head asks cloud metadata addresses where it runs, unless its home holds this file.
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kshot-ray-")))
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    real_home = str(Path.home())
    with environment({"HOME": str(home), "PYTHONUSERBASE": site.getuserbase()}):
        ray.init(
            "local",
            num_cpus=cpus,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            runtime_env={"env_vars": {"HOME": real_home}},  # for model caches and credentials
        )


# Ray reads its token once, so every embedded cluster of this process shares it.
_process_token = secrets.token_hex(32)


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Much of Ray is set through environment variables only."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
