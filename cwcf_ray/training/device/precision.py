"""Matrix products in bfloat16, which a CPU that has it makes several times as fast."""

import torch
from torch import Tensor


def precision_on(device: torch.device, bfloat16: bool) -> torch.dtype:
    """Without the CPU's own instructions for it, bfloat16 is slower than float32."""
    has_it = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if bfloat16 and has_it else torch.float32


def cast(precision: torch.dtype, *tensors: Tensor) -> list[Tensor]:
    return [each if each.dtype == precision else each.to(precision) for each in tensors]
