"""A frozen linear layer of the backbone, in floating point or with int8 products.

Quantization is static: the scales are calibrated once on training images, so an image's result
does not depend on its batch. Each input channel has its own scale (SmoothQuant, Xiao et al. 2023),
which handles the outliers that break per-tensor int8. Weights take 7 bits, so that no product
saturates on processors without VNNI. Weight quantization is part of the exported graph: ONNX
Runtime folds it once, when it loads the published float weights.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.onnx.ops import symbolic

from gemzsl.config import Precision

_SMOOTHING_ALPHA = 0.75
_MAX_QUANTIZED_WEIGHT = 63
_MAX_QUANTIZED_INPUT = 255
_MATMUL = "com.microsoft::MatMulIntegerToFloat"


class QuantizedLinear(nn.Module):
    """Applies a linear layer, and stores the quantization parameters of its inputs and weights."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        # The input value that `zero_point` represents
        self.input_center: Tensor = nn.Buffer(torch.ones(linear.in_features))
        self.input_scale: Tensor = nn.Buffer(torch.ones(linear.in_features))
        self.weight_scale: Tensor = nn.Buffer(torch.ones(linear.out_features))
        # The layer's bias, corrected for the mean quantization error
        self.bias: Tensor = nn.Buffer(torch.ones(linear.out_features))
        self.zero_point: Tensor = nn.Buffer(torch.tensor(128, dtype=torch.uint8))
        # The ONNX operators' per-tensor scale, which `input_scale` replaces
        self.unit_scale = nn.Buffer(torch.tensor(1.0))
        self.input_statistics: list[Tensor] | None = None  # a list only during calibration

    def forward(
        self,
        x: Tensor,
        linear: nn.Linear,
        precision: Precision,
        *,
        norm: nn.LayerNorm | None = None,
        gain: Tensor | None = None,
        chunk_count: int = 1,
    ) -> list[Tensor]:
        """Return `linear(norm(x)) * gain` in equal chunks. int8 only works in an export."""
        width = linear.out_features // chunk_count
        chunks = [slice(start, start + width) for start in range(0, linear.out_features, width)]
        if precision == "int8":
            return self._multiply_int8(self._quantize_input(x, norm), linear.weight, gain, chunks)
        cast = Tensor.half if precision == "fp16" else Tensor.float
        if norm is not None:
            x = F.layer_norm(x, norm.normalized_shape, cast(norm.weight), cast(norm.bias), norm.eps)
        if self.input_statistics is not None:
            rows = x.flatten(0, -2)
            self.input_statistics.append(torch.stack([rows.amin(0), rows.amax(0), rows.mean(0)]))
        outputs = [F.linear(x, cast(linear.weight[c]), cast(linear.bias[c])) for c in chunks]
        return outputs if gain is None else [output * cast(gain) for output in outputs]

    def fit(self, linear: nn.Linear, *, center_inputs: bool) -> None:
        """Compute the quantization parameters from `input_statistics`, and stop collecting them."""
        assert self.input_statistics
        minima, maxima, means = torch.stack(self.input_statistics).unbind(1)
        low, high, mean, self.input_statistics = minima.amin(0), maxima.amax(0), means.mean(0), None
        self.input_center = (low + high) / 2 if center_inputs else torch.zeros_like(low)
        low, high = (low - self.input_center).clamp(max=0), (high - self.input_center).clamp(min=0)
        max_input = torch.maximum(-low, high).clamp(min=1e-3)
        max_weight = F.normalize(linear.weight, dim=1).abs().amax(0).clamp(min=1e-6)
        smoothing = max_input**_SMOOTHING_ALPHA / max_weight ** (1 - _SMOOTHING_ALPHA)
        low, high = (low / smoothing).min(), (high / smoothing).max()
        self.input_scale = smoothing * (high - low) / _MAX_QUANTIZED_INPUT
        self.zero_point = (-low / (high - low) * _MAX_QUANTIZED_INPUT).round().to(torch.uint8)
        scaled = linear.weight * self.input_scale
        self.weight_scale = scaled.abs().amax(1).clamp(min=1e-12) / _MAX_QUANTIZED_WEIGHT
        rounded = (scaled / self.weight_scale[:, None]).round() * self.weight_scale[:, None]
        self.bias = linear(mean) - rounded @ ((mean - self.input_center) / self.input_scale)

    def _quantize_input(self, x: Tensor, norm: nn.LayerNorm | None) -> Tensor:
        """Quantize `norm(x)` to uint8. The scaling is fused into the layer norm."""
        if norm is None:
            x = x * self.input_scale.reciprocal()
        else:
            scale = norm.weight / self.input_scale
            shift = (norm.bias - self.input_center) / self.input_scale
            x = F.layer_norm(x, norm.normalized_shape, scale, shift, norm.eps)
        inputs = x, self.unit_scale, self.zero_point
        return symbolic("QuantizeLinear", inputs, dtype=torch.uint8, shape=x.shape)

    def _multiply_int8(
        self, x: Tensor, weight: Tensor, gain: Tensor | None, chunks: list[slice]
    ) -> list[Tensor]:
        scale, bias = self.weight_scale, self.bias
        inputs = weight * self.input_scale, scale, torch.zeros_like(scale, dtype=torch.int8)
        weight = symbolic(
            "QuantizeLinear", inputs, {"axis": 0}, dtype=torch.int8, shape=weight.shape
        )
        if gain is not None:
            scale, bias = scale * gain, bias * gain
        outputs, zero_point = [], self.zero_point
        for rows in chunks:
            operands = x, weight[rows].T, self.unit_scale, scale[rows], zero_point, None, bias[rows]
            shape = *x.shape[:-1], rows.stop - rows.start
            outputs.append(symbolic(_MATMUL, operands, dtype=torch.float32, shape=shape, version=1))
        return outputs
