"""Keeping freed memory in the process while a CPU computes.

glibc hands every large block back to the system, so each step would fault in all of its tensors'
pages again.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_MAX = -1, -2, -4  # from malloc.h
_KEEPING = {_TRIM_THRESHOLD: 2**31 - 1, _TOP_PAD: 64 << 20, _MMAP_MAX: 0}
_USUAL = {_TRIM_THRESHOLD: 64 << 20, _TOP_PAD: 128 << 10, _MMAP_MAX: 65536}
_depth = 0


@contextmanager
def reusing_memory() -> Iterator[None]:
    global _depth
    if _depth or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for option in _KEEPING.items():
        libc.mallopt(*option)
    _depth += 1
    try:
        yield
    finally:
        _depth -= 1
        for option in _USUAL.items():
            libc.mallopt(*option)
        libc.malloc_trim(0)
