"""From a recipe and its overrides to validated settings."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from kshot.configs.errors import InputError, first_problem
from kshot.configs.paths import SPACE, absolute, with_paths
from kshot.configs.relations import LpdSettings, RelationSettings, WideSettings
from kshot.configs.schema import Settings
from kshot.configs.texts import ClassifySettings, PromptSettings

RECIPES = Path(__file__).parent / "recipes"

MethodSettings = RelationSettings | PromptSettings | ClassifySettings
_METHODS: dict[str, type[MethodSettings]] = {
    "lpd": LpdSettings,
    "relations": WideSettings,
    "lmbff": PromptSettings,
    "classify": ClassifySettings,
}


class _TextLoader(yaml.SafeLoader):
    """Leaves all but `null` as text for the schema to type: `No` is a word, and `007` a folder."""

    yaml_implicit_resolvers = {}


_TextLoader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile("^(null|~|)$"), None)


def builtin_recipes() -> dict[str, Path]:
    files = sorted(RECIPES.rglob("*.yaml"), key=str)
    return {file.relative_to(RECIPES).with_suffix("").as_posix(): file for file in files}


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    """Reads `key=value` arguments. Lists and `null` are YAML; any other value is text as typed."""
    overrides: dict[str, Any] = {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not equals:
            raise InputError(f"expected key=value, got '{argument}'")
        is_yaml = value == "null" or (value.startswith("[") and value.endswith("]"))
        overrides[key] = _parse_yaml(value, argument) if is_yaml else value
    return overrides


def load_settings(recipe: str, overrides: Mapping[str, Any]) -> MethodSettings:
    """`recipe` is a built-in name or a YAML file. Keys may be dotted or nested."""
    values = _overridden(_read_recipe(recipe, Path(), ()), overrides)
    if str(values.get("method")) not in _METHODS:
        raise InputError(
            f"{recipe}: begin the file with a recipe to build on, such as `extends: lpd`"
        )
    return settings_from(values)


def values_of(settings: Settings) -> dict[str, Any]:
    """Every setting by its dotted key, as `settings_from` takes them."""
    return dict(flatten(settings.model_dump(mode="json")))


def with_values(settings: Settings, changes: Mapping[str, Any]) -> MethodSettings:
    return settings_from(values_of(settings) | dict(changes))


def with_absolute_paths(settings: Settings) -> MethodSettings:
    """Ray's workers have a working directory of their own."""
    return settings_from(with_paths(values_of(settings), absolute))


def as_yaml(settings: Settings, *left_out: str) -> str:
    """A recipe."""
    values = settings.model_dump(mode="json", exclude=set(left_out))
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True)


def settings_from(values: Mapping[str, Any]) -> MethodSettings:
    schema = _METHODS[values["method"]]
    known = [key for key in _keys(schema) if f"{key}." != SPACE]
    nested: dict[str, Any] = {}
    for key, value in values.items():
        if (plain := key.removeprefix(SPACE)) not in known:
            raise InputError(f"unknown key '{plain}'; the nearest is '{_nearest(plain, known)}'")
        if key != plain and value is None:
            continue
        *sections, name = key.split(".") if key == plain else ["tune", "space", plain]
        target = nested
        for section in sections:
            target = target.setdefault(section, {})
        target[name] = str(value) if isinstance(value, Path) else value
    try:
        return schema.model_validate(nested)
    except ValidationError as error:
        raise InputError(first_problem(error)) from None


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Sections' keys, dotted. A mapping inside a section is a value, but for the search space."""
    for name, value in values.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and ("." not in key or f"{key}.".startswith(SPACE)):
            yield from flatten(value, f"{key}.")
        else:
            yield key, value


def _overridden(inherited: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Setting a key also takes it out of an inherited search."""
    values = dict(flatten(overrides))
    return {k: v for k, v in inherited.items() if k.removeprefix(SPACE) not in values} | values


def _read_recipe(name: str, folder: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    builtins = builtin_recipes()
    file = builtins.get(name.lower(), folder / Path(name).expanduser()).resolve()
    if not file.is_file():
        raise InputError(f"'{name}' is neither a file nor a recipe ({', '.join(builtins)})")
    if file in children:
        raise InputError(f"{file}: extends itself")
    values = _parse_yaml(file.read_bytes(), str(file))
    if not isinstance(values, dict):
        raise InputError(f"{file}: a recipe is a YAML mapping of keys to values")
    parent = values.pop("extends", None)
    inherited = _read_recipe(str(parent), file.parent, (*children, file)) if parent else {}
    return _overridden(inherited, values)


def _parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _TextLoader)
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
