"""This very copy of kshot as a folder that Ray can ship, however it was installed."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module, metadata
from pathlib import Path

_PACKAGES = ("kshot", "kshot.configs", "kshot.data_pipeline", "kshot.trainer", "kshot.cluster")


def requirements() -> list[str]:
    return [line for line in metadata.requires("kshot") or [] if "extra ==" not in line]


@contextmanager
def staged_package() -> Iterator[Path]:
    """A working directory in which `python -m kshot` runs, and knows its requirements."""
    with tempfile.TemporaryDirectory(prefix="kshot-job-") as name:
        folder = Path(name)
        for package in _PACKAGES:
            shutil.copytree(
                import_module(package).__path__[0],
                folder.joinpath(*package.split(".")),
                ignore=shutil.ignore_patterns("__pycache__"),
                dirs_exist_ok=True,
            )
        fields = ["Name: kshot", f"Version: {metadata.version('kshot')}"]
        fields += [f"Requires-Dist: {line}" for line in requirements()]
        (folder / "kshot.dist-info").mkdir()
        (folder / "kshot.dist-info/METADATA").write_text("\n".join(fields))
        yield folder
