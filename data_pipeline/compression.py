"""Reading compressed files as streams, within a limit on how far they may expand."""

import io
from typing import Any

import pyarrow as pa

from kshot.configs.errors import InputError

CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4"}
"""By a file's extension."""
MAX_EXPANSION = 200
_ALWAYS_ALLOWED_BYTES = 64 << 20
_PARALLEL_FROM_BYTES = 16 << 20


def check_expansion(name: str, size: int, stored_size: int) -> None:
    """Text expands a few dozen times at most. A file past the limit is a mistake or a trap."""
    if size > max(_ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * stored_size):
        raise InputError(f"{name} expands to over {MAX_EXPANSION} times its size")


class Decompressed(io.RawIOBase):
    def __init__(self, stored: pa.NativeFile, extension: str, name: str) -> None:
        self._stored, self._name, self._size = stored, name, 0
        self._stream: Any
        if extension == "bz2" and stored.size() > _PARALLEL_FROM_BYTES:
            import indexed_bzip2  # bzip2 is slow, and the only one of these with independent blocks

            self._stream = indexed_bzip2.open(stored, parallelization=0)
        else:
            self._stream = pa.CompressedInputStream(stored, CODECS[extension])

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size: int = self._stream.readinto(buffer)
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(
                f"{self._name} cannot be read: cut off, or damaged ({error})"
            ) from None
        self._size += size
        check_expansion(self._name, self._size, self._stored.tell())
        return size

    def close(self) -> None:
        self._stream.close()
        self._stored.close()
        super().close()
