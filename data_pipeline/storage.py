"""Files and folders on any file system that pyarrow opens."""

import hashlib
import io
import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, Self

import pyarrow as pa
from pyarrow import fs

from kshot.configs.errors import InputError
from kshot.data_pipeline.compression import CODECS, Decompressed

MAX_WHOLE_BYTES = 1 << 30
"""Of a file that is held in memory, once decompressed."""


def without_credentials(text: str) -> str:
    """Cuts passwords and signatures from the URIs in `text`."""
    text = re.sub(r"(?<=://)[^/:\s]*:\S*@", "", text)
    return re.sub(r"(?i)(?<=[?&])(\w*(?:sig|secret|token|key|password)\w*)=[^&\s]*", r"\1=", text)


def joined_uri(folder: str, name: str) -> str:
    """A URI's options stay at its end."""
    path = folder.partition("?")[0] if "://" in folder else folder
    return f"{path.rstrip('/')}/{name}{folder.removeprefix(path)}"


@dataclass(frozen=True)
class Location:
    """Like a `Path`, but it may be in a bucket. It is absolute, since workers change directory."""

    filesystem: fs.FileSystem
    path: str

    @classmethod
    def of(cls, uri: str | Path) -> Self:
        if "://" not in str(uri):
            return cls(fs.LocalFileSystem(), str(Path(uri).expanduser().absolute()))
        try:
            return cls(*fs.FileSystem.from_uri(uri))
        except (pa.ArrowException, OSError) as error:
            raise InputError(without_credentials(f"cannot open {uri}: {error}")) from None

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.filesystem, f"{self.path.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.path if self.is_local else f"{self.filesystem.type_name}://{self.path}"

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def extension(self) -> str:
        """In lower case, and before that of any compression."""
        return next((e for e in reversed(self.name.lower().split(".")[1:]) if e not in CODECS), "")

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    @property
    def parent(self) -> Self:
        return type(self)(self.filesystem, str(PurePosixPath(self.path).parent))

    def with_suffix(self, suffix: str) -> Self:
        return type(self)(self.filesystem, self.path + suffix)

    def exists(self) -> bool:
        return bool(self.filesystem.get_file_info(self.path).type != fs.FileType.NotFound)

    def is_file(self) -> bool:
        return bool(self.filesystem.get_file_info(self.path).is_file)

    def children(self) -> list[Self]:
        entries = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return [self / name for name in sorted(entry.base_name for entry in entries)]

    def files_below(self) -> list[str]:
        """Paths from this folder, subfolders included."""
        entries = self.filesystem.get_file_info(fs.FileSelector(self.path, recursive=True))
        return sorted(entry.path[len(self.path) + 1 :] for entry in entries if entry.is_file)

    def make_folder(self) -> None:
        self.filesystem.create_dir(self.path)

    def remove_folder(self) -> None:
        if self.exists():
            self.filesystem.delete_dir(self.path)

    def remove_if_empty(self) -> None:
        if not self.is_file() and not self.children():
            self.remove_folder()

    def open(self) -> BinaryIO:
        """A stream of the file's bytes. Its extension says how it is compressed."""
        stored, codec = self.open_stored(), self.name.lower().rpartition(".")[2]
        return io.BufferedReader(
            Decompressed(stored, codec, str(self)) if codec in CODECS else stored
        )

    def open_stored(self) -> pa.NativeFile:
        if not self.is_file():
            raise InputError(f"{self}: {'not a file' if self.exists() else 'no such file'}")
        return self.filesystem.open_input_file(self.path)

    def read(self) -> bytes:
        blocks, size = [], self.filesystem.get_file_info(self.path).size or 0
        with self.open() as stream:
            while size <= MAX_WHOLE_BYTES and (block := stream.read(1 << 24)):
                blocks.append(block)
                size = max(size, sum(map(len, blocks)))
        if size > MAX_WHOLE_BYTES:
            raise too_large(self)
        return b"".join(blocks)

    def read_range(self, start: int, size: int) -> bytes:
        with self.filesystem.open_input_file(self.path) as file:
            return bytes(file.read_at(size, start))

    def read_json(self) -> Any:
        try:
            return json.loads(self.read())
        except json.JSONDecodeError as error:
            raise InputError(f"{self}:{error.lineno}: not valid JSON: {error.msg}") from None
        except (OSError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"{self}: cannot be read: {error}") from None

    def write(self, content: bytes) -> None:
        """Replaces the file in one step, so that a reader never sees half of it."""
        draft = self.with_suffix(".partial") if self.is_local else self  # as buckets always do
        with self.filesystem.open_output_stream(draft.path, compression=None) as stream:
            stream.write(content)
        if self.is_local:
            self.filesystem.move(draft.path, self.path)

    def write_json(self, value: Any) -> None:
        self.write(json.dumps(value, indent=2, ensure_ascii=False).encode() + b"\n")

    def checksum(self) -> str:
        """SHA-256 of a file as stored, or of the files directly inside a folder."""
        digest = hashlib.sha256()
        is_folder = self.exists() and not self.is_file()
        for file in filter(Location.is_file, self.children()) if is_folder else [self]:
            with file.open_stored() as stream:
                while block := stream.read(1 << 22):
                    digest.update(block)
        return digest.hexdigest()

    @contextmanager
    def downloaded(self) -> Iterator[Path]:
        """The folder on this machine's disk, for libraries that read only from there."""
        if self.is_local:
            yield Path(self.path)
            return
        with tempfile.TemporaryDirectory() as folder:
            self.copy_to(Location.of(folder))
            yield Path(folder)

    @contextmanager
    def uploading(self) -> Iterator[Path]:
        """A folder on this machine's disk whose files end up here."""
        self.make_folder()
        if self.is_local:
            yield Path(self.path)
            return
        with tempfile.TemporaryDirectory() as folder:
            try:
                yield Path(folder)
            finally:
                Location.of(folder).copy_to(self)

    @contextmanager
    def creating(self) -> Iterator[Path]:
        """A file on this machine's disk, which becomes this new file if the block succeeds."""
        if self.exists():
            raise InputError(f"{self} exists; remove it, or choose another output")
        self.parent.make_folder()
        beside = self.parent.path if self.is_local else None
        with tempfile.TemporaryDirectory(prefix=".kshot-", dir=beside) as folder:
            yield (draft := Path(folder, self.name))
            if self.is_local:
                draft.rename(self.path)
            else:
                fs.copy_files(str(draft), self.path, destination_filesystem=self.filesystem)

    def copy_to(self, target: "Location") -> None:
        target.make_folder()
        fs.copy_files(
            self.path,
            target.path,
            source_filesystem=self.filesystem,
            destination_filesystem=target.filesystem,
        )


def too_large(file: Location) -> InputError:
    return InputError(f"{file} holds over {MAX_WHOLE_BYTES >> 30} GiB, the most for such a file")
