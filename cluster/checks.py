"""Asking every node, before step 1, about what would otherwise fail late or hang."""

import uuid
from collections.abc import Callable, Mapping
from functools import partial
from importlib import metadata
from typing import TypeVar

import ray
from packaging.requirements import Requirement

from kshot.cluster.nodes import on_every_node
from kshot.cluster.package import requirements
from kshot.configs.errors import InputError
from kshot.data_pipeline.readers.files import fixed_part
from kshot.data_pipeline.storage import Location
from kshot.data_pipeline.tokenization import Source

T = TypeVar("T")

# Nodes exchange these libraries' objects or tensors, so a supported version is not enough.
_SAME_EVERYWHERE = (
    "deepspeed",
    "numpy",
    "pyarrow",
    "pydantic",
    "tokenizers",
    "torch",
    "transformers",
)
_SECONDS_TO_ANSWER = 120
_SHARE_IT = "use a folder that all nodes mount at the same path, or a bucket"


def check_libraries() -> None:
    required = [Requirement(line) for line in requirements()]
    names = [requirement.name for requirement in required]

    def installed() -> dict[str, str]:  # sent by value, as a node may be unable to import kshot
        found = {name: next(iter(metadata.distributions(name=name)), None) for name in names}
        return {name: each.version.partition("+")[0] for name, each in found.items() if each}

    (first_node, first), *_ = by_node = list(_ask(installed).items())
    for node, versions in by_node:
        for needed in required:
            version = versions.get(needed.name)
            if not version or not needed.specifier.contains(version, prereleases=True):
                found = f"{needed.name} {version}" if version else f"no {needed.name}"
                raise InputError(f"{node} has {found}, and kshot needs {needed}")
        for name in _SAME_EVERYWHERE:
            if versions[name] != first[name]:
                raise InputError(
                    f"{node} has {name} {versions[name]}, and {first_node} has {name} {first[name]}"
                )


def check_output(output: Location) -> None:
    marker = output / f".kshot-check-{uuid.uuid4().hex}"
    try:
        is_new = not output.exists()
        marker.make_folder()
    except OSError as error:
        raise InputError(f"cannot write to {output}: {error}") from None
    try:
        _raise_any(partial(_output_problem, marker))
    finally:
        marker.remove_folder()
        if is_new:
            output.remove_if_empty()


def check_inputs(inputs: Mapping[str, Source]) -> None:
    """`inputs` are files, folders, patterns and names on the hub, by their keys."""
    _raise_any(partial(_input_problem, inputs))


def _output_problem(marker: Location) -> str | None:
    try:
        if not marker.exists():
            return f"does not share the output {marker.parent}; {_SHARE_IT}"
        (marker / uuid.uuid4().hex).write(b"")
    except (OSError, ValueError) as error:
        return f"cannot write to {marker.parent}: {error}"
    return None


def _input_problem(inputs: Mapping[str, Source]) -> str | None:
    from huggingface_hub import hf_hub_download

    for key, source in inputs.items():
        try:
            if isinstance(source, str):
                hf_hub_download(source, "config.json")
            elif not fixed_part(source).exists():
                return f"cannot find {key}={source}; {_SHARE_IT}"
        except (OSError, ValueError) as error:
            return f"cannot read {key}={source}: {error}"
    return None


def _raise_any(problem_of_node: Callable[[], str | None]) -> None:
    for node, problem in _ask(problem_of_node).items():
        if problem:
            raise InputError(f"{node} {problem}")


def _ask(question: Callable[[], T]) -> dict[str, T]:
    """A node that dies meanwhile is left out: the run can do without it."""
    asked, answers = on_every_node(question), {}
    for node, answer in asked.items():
        try:
            answers[node] = ray.get(answer, timeout=_SECONDS_TO_ANSWER)
        except ray.exceptions.GetTimeoutError:
            raise InputError(f"{node} gave no answer in {_SECONDS_TO_ANSWER} s") from None
        except (ray.exceptions.NodeDiedError, ray.exceptions.TaskUnschedulableError):
            continue
    return answers
