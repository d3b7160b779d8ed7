"""Automatic mixed precision (AMP) for the backbone. Heads and losses stay in float32."""

import torch

from gemzsl_training.config.finetune import TrainingPrecision

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def autocast_bf16(device: torch.device) -> torch.autocast:
    """Return a bfloat16 autocast context, disabled unless `device` has native bfloat16."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=is_native)


class MixedPrecision:
    """The autocast dtype and gradient scaling for a `train.precision` setting.

    `auto` selects bfloat16 where the hardware has it, float16 on other GPUs, and else float32.
    """

    def __init__(self, device: torch.device, precision: TrainingPrecision) -> None:
        if precision == "auto":
            with autocast_bf16(device):
                has_bf16 = torch.is_autocast_enabled(device.type)
            precision = "bf16" if has_bf16 else "fp16" if device.type == "cuda" else "fp32"
        self._device_type, self.dtype = device.type, _DTYPES[precision]

    def autocast(self) -> torch.autocast:
        """Return the context in which to run the backbone."""
        return torch.autocast(self._device_type, self.dtype, enabled=self.dtype != torch.float32)

    def create_grad_scaler(self) -> torch.GradScaler:
        """Return a new gradient scaler, enabled only for float16, whose gradients underflow."""
        return torch.GradScaler(self._device_type, enabled=self.dtype == torch.float16)
