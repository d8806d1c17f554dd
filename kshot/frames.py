"""Letting a DataFrame or a Hugging Face Dataset stand where a file of labelled texts can."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from kshot.configs.errors import InputError
from kshot.configs.loading import MethodSettings, load_settings, with_values
from kshot.data_pipeline.storage import Location, joined_uri


def is_frame(value: object) -> bool:
    return hasattr(value, "column_names") or hasattr(value, "columns")


def save_frame(frame: Any, folder: Location) -> str:
    """As Parquet, under a name that follows from its content. Returns that name."""
    from pyarrow import parquet

    try:
        table = frame.with_format("arrow")[:] if hasattr(frame, "with_format") else pa.table(frame)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"the table has a column of mixed types: {error}") from None
    kept = [name for name in table.column_names if not name.startswith("__index_level_")]
    parquet.write_table(table.select(kept), buffer := pa.BufferOutputStream())
    content = buffer.getvalue().to_pybytes()
    name = f"{hashlib.sha256(content).hexdigest()[:16]}.parquet"
    folder.make_folder()
    (folder / name).write(content)
    return name


def settings_with_frames(recipe: str | Path, keys: Mapping[str, Any]) -> MethodSettings:
    """Tables go to `inputs/` under the output, where workers and a resumed run find them."""
    frames = {key: value for key, value in keys.items() if is_frame(value)}
    settings = load_settings(str(recipe), {**keys, **dict.fromkeys(frames, "-")})
    folder = joined_uri(settings.output, "inputs")
    files = {
        key: joined_uri(folder, save_frame(frames[key], Location.of(folder))) for key in frames
    }
    return with_values(settings, files)
