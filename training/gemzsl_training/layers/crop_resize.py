"""Antialiased cropping and resizing inside the graph, as two matrix products."""

import torch
from torch import Tensor, nn

# Horizontal weights are integers up to this value, so that uint8 pixels are multiplied without
# conversion, with the same result on every runtime and processor.
_MAX_INTEGER_WEIGHT = 63


class CropResize(nn.Module):
    """Resizes a region of each padded image to a square of `output_size` pixels.

    A region with x0 > x1 is flipped horizontally.
    """

    def __init__(self, input_size: int, output_size: int) -> None:
        super().__init__()
        self.output_size = output_size
        self.input_centers = nn.Buffer(torch.arange(input_size) + 0.5)  # [I] in pixels
        self.output_centers = nn.Buffer(get_cell_centers(output_size)[:, None])  # [O, 1] in [0, 1]

    def forward(
        self, pixels: Tensor, size: Tensor, region: Tensor, *, use_integer_matmul: bool
    ) -> Tensor:
        """Crop `region` [B, 4], in fractions of `size` [B, 2], from uint8 `pixels` [B, 3, I, I].

        With `integer`, the horizontal product is an ONNX operator, which only works in an export.
        """
        x_weights = (self._build_filter(size, region, 0) * _MAX_INTEGER_WEIGHT).round()
        x_weights = x_weights.transpose(1, 2)
        y_weights = self._build_filter(size, region, 1)
        rows = pixels.flatten(1, 2)
        if use_integer_matmul:
            resized_rows = torch.onnx.ops.symbolic(
                "MatMulInteger",
                (rows, x_weights.to(torch.int8)),
                dtype=torch.int32,
                shape=(*rows.shape[:2], self.output_size),
            ).float()
        else:
            resized_rows = rows.float() @ x_weights
        totals = y_weights.sum(2, keepdim=True) * x_weights.sum(1, keepdim=True)
        crops: Tensor = y_weights[:, None] @ resized_rows.unflatten(1, (3, -1)) / totals[:, None]
        return crops

    def _build_filter(self, size: Tensor, region: Tensor, axis: int) -> Tensor:
        """Return the triangle filter [B, O, I] of one axis, with zero weight on the padding."""
        length, centers = size[:, axis, None, None], self.input_centers
        start, stop = region[:, axis, None, None] * length, region[:, axis + 2, None, None] * length
        support = ((stop - start).abs() / self.output_size).clamp(min=1)
        source = torch.where(centers < length, centers, centers + 1e6) / support
        target = (start + self.output_centers * (stop - start)) / support
        return (1 - (source - target).abs()).relu()


def get_cell_centers(cell_count: int) -> Tensor:
    """Return the centers of `cell_count` equal intervals of [0, 1]."""
    return (torch.arange(cell_count) + 0.5) / cell_count


def resample_to_grid(
    maps: Tensor, region: Tensor, crop_centers: Tensor, image_centers: Tensor
) -> Tensor:
    """Resample `maps` [B, M, M] of `region` to the full image's grid [B, G, G], zero outside it.

    `crop_centers` [M] and `image_centers` [G] are the cell centers of the two grids.
    """
    start, extent = region[:, :2, None, None], (region[:, 2:] - region[:, :2])[:, :, None, None]
    distances = ((image_centers[:, None] - start) / extent - crop_centers).abs()
    weights = (1 - distances * crop_centers.shape[0]).relu()
    return weights[:, 1] @ maps @ weights[:, 0].transpose(1, 2)
