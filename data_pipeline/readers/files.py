"""The files behind a path: itself, all below a folder, or those that match a pattern."""

import re
from fnmatch import fnmatchcase

from kshot.configs.errors import InputError
from kshot.data_pipeline.outputs import digest
from kshot.data_pipeline.storage import Location


def fixed_part(path: Location) -> Location:
    """The folder before a pattern's first wildcard, or else the path."""
    wildcard = None if path.exists() else re.search(r"/[^/]*[*?\[]", path.path)
    return Location(path.filesystem, path.path[: wildcard.start()]) if wildcard else path


def files_at(path: Location) -> list[Location]:
    """In order. Names that begin with a dot or an underscore are a tool's own, and left out."""
    folder = fixed_part(path)
    if path.is_file() or not folder.exists():
        return [path]
    pattern = path.path[len(folder.path) + 1 :].split("/") if folder != path else ["**"]
    names = [name for name in folder.files_below() if not re.search(r"(^|/)[._]", name)]
    files = [folder / name for name in names if _matches(name.split("/"), pattern)]
    if not files:
        raise InputError(f"{path}: no files")
    return files


def checksum_at(path: Location) -> str:
    first, *others = (file.checksum() for file in files_at(path))
    return digest({"files": [first, *others]}) if others else first


def _matches(names: list[str], pattern: list[str]) -> bool:
    if not pattern or not names:
        return not pattern and not names
    if pattern[0] == "**":
        return any(_matches(names[n:], pattern[1:]) for n in range(len(names) + 1))
    return fnmatchcase(names[0], pattern[0]) and _matches(names[1:], pattern[1:])
