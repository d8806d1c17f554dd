"""From a recipe and its overrides to validated settings."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from kshot.configs.errors import InputError, first_problem
from kshot.configs.schema import Settings

RECIPES = Path(__file__).parent / "recipes"


def builtin_recipes() -> dict[str, Path]:
    files = sorted(RECIPES.rglob("*.yaml"), key=str)
    return {file.relative_to(RECIPES).with_suffix("").as_posix(): file for file in files}


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    """Reads `key=value` arguments. Values stay text for the schema to type: `007` is a folder."""
    overrides: dict[str, Any] = {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not equals:
            raise InputError(f"expected key=value, got '{argument}'")
        is_yaml = value == "null" or value.startswith("[")
        overrides[key] = _parse_yaml(value, argument) if is_yaml else value
    return overrides


def load_settings(recipe: str, overrides: Mapping[str, Any]) -> Settings:
    """`recipe` is a built-in name or a YAML file. Keys may be dotted or nested."""
    values = _read_recipe(recipe, Path(), ()) | dict(flatten(overrides))
    known = list(_keys(Settings))
    nested: dict[str, Any] = {}
    for key, value in values.items():
        if key not in known:
            raise InputError(f"unknown key '{key}'; the nearest is '{_nearest(key, known)}'")
        *sections, name = key.split(".")
        target = nested
        for section in sections:
            target = target.setdefault(section, {})
        target[name] = str(value) if isinstance(value, Path) else value
    try:
        return Settings.model_validate(nested)
    except ValidationError as error:
        lacks_recipe = not nested.keys() >= {"pretrain", "finetune"}
        hint = "; begin the file with `extends: lpd` to inherit the rest" if lacks_recipe else ""
        raise InputError(first_problem(error) + hint) from None


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The leaves of nested mappings, under dotted keys."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _read_recipe(name: str, folder: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    builtins = builtin_recipes()
    file = builtins.get(name, folder / Path(name).expanduser()).resolve()
    if not file.is_file():
        raise InputError(f"'{name}' is neither a file nor a recipe ({', '.join(builtins)})")
    if file in children:
        raise InputError(f"{file}: extends itself")
    values = _parse_yaml(file.read_bytes(), str(file))
    if not isinstance(values, dict):
        raise InputError(f"{file}: a recipe is a YAML mapping of keys to values")
    parent = values.pop("extends", None)
    inherited = _read_recipe(str(parent), file.parent, (*children, file)) if parent else {}
    return inherited | dict(flatten(values))


def _parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(f"{source}: not valid YAML: {error}") from None


def _keys(section: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from _keys(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name


def _nearest(key: str, known: list[str]) -> str:
    in_a_section = [candidate for candidate in known if candidate.endswith(f".{key}")]
    return difflib.get_close_matches(key.lower(), in_a_section or known, n=1, cutoff=0)[0]
