"""The keys that name files, and making them mean the same in any working directory."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

FILE_KEYS = (
    *(
        "train",
        "dev",
        "test",
        "descriptions",
        "support",
        "search.template_file",
        "search.mapping_file",
    ),
    *("corpus.documents", "corpus.triples", "corpus.entities", "corpus.examples"),
)
MODEL_KEYS = ("model", "embedder", "demonstrations.embedder", "search.generator")
"""Each is a folder if there is one, and else a name on the hub."""
SPACE = "tune.space."


def absolute(path: str) -> str:
    return path if "://" in path else str(Path(path).expanduser().absolute())


def absolute_model(model: str) -> str:
    return model if _is_hub_name(model) else absolute(model)


def _is_hub_name(model: str) -> bool:
    return not Path(model).expanduser().exists()


def with_paths(values: Mapping[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """Applies `change` to every path among dotted `values`, a search's choices included."""

    def changed(key: str, value: Any) -> Any:
        if key not in ("output", *FILE_KEYS, *MODEL_KEYS) or value is None:
            return value
        if isinstance(value, list):
            return [changed(key, choice) for choice in value]
        return value if key in MODEL_KEYS and _is_hub_name(value) else change(value)

    return {key: changed(key.removeprefix(SPACE), value) for key, value in values.items()}
