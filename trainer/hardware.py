"""Which device to compute on, and at what precision."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from kshot.configs.errors import InputError
from kshot.configs.schema import Precision

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_CPU_ACTIVATION_BYTES = 4 << 30


def current_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


def cpu_threads() -> int | None:
    """They decide the order of sums, and so the rounding. None where a GPU computes."""
    return None if torch.cuda.is_available() else torch.get_num_threads()


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def to_device(values: np.ndarray, device: torch.device) -> torch.Tensor:
    """A plain copy would wait for all the work that the GPU has queued."""
    return torch.as_tensor(values).to(device, non_blocking=True)


def cpu_has_bf16() -> bool:
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def compute_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """`auto` is 16 bits only where the hardware has instructions for them."""
    if device.type == "cpu":
        fastest = torch.bfloat16 if cpu_has_bf16() else torch.float32
    elif torch.cuda.is_bf16_supported(including_emulation=False):
        fastest = torch.bfloat16
    elif precision == "bf16":
        raise InputError("this GPU has no bf16; use precision=auto")
    else:
        has_tensor_cores = torch.cuda.get_device_capability(device) >= (7, 0)
        fastest = torch.float16 if has_tensor_cores else torch.float32
    return fastest if precision == "auto" else _DTYPES[precision]


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)


def activation_budget(device: torch.device) -> int:
    """Bytes for one forward pass. It ignores what is free now, so that a rerun splits alike."""
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory) // 2
    return _CPU_ACTIVATION_BYTES
