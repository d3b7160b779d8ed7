"""The frozen vision transformer, which runs any range of its blocks at several image sizes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from timm.layers.pos_embed import resample_abs_pos_embed
from torch import Tensor, nn
from torch.nn import functional as F

from gemzsl.config import Precision
from gemzsl_training.layers.quantized_linear import QuantizedLinear

# A block's linear layers, and whether a layer norm precedes each.
_LINEAR_LAYERS = {"attn.qkv": True, "attn.proj": False, "mlp.fc1": True, "mlp.fc2": False}


class VitBackbone(nn.Module):
    """A timm DINOv2 transformer. Its tensors keep their published names under `vit.`."""

    def __init__(self, vit: Any, image_sizes: Iterable[int]) -> None:
        super().__init__()
        self.vit: Any = vit.eval().requires_grad_(False)
        self.width: int = vit.embed_dim
        self.depth = len(vit.blocks)
        self.prefix_token_count: int = vit.num_prefix_tokens
        self.patch_size: int = vit.patch_embed.patch_size[0]
        self.precision: Precision = "fp32"
        self.projections: Any = nn.ModuleList(
            nn.ModuleList(QuantizedLinear(block.get_submodule(name)) for name in _LINEAR_LAYERS)
            for block in vit.blocks
        )
        config = vit.pretrained_cfg
        self.pixel_mean = nn.Buffer(255 * torch.tensor(config["mean"])[:, None, None])
        self.pixel_scale = nn.Buffer(1 / (255 * torch.tensor(config["std"])[:, None, None]))
        for image_size in sorted(image_sizes):
            grid = [image_size // self.patch_size] * 2
            positions = resample_abs_pos_embed(vit.pos_embed, grid, num_prefix_tokens=0)
            self.register_buffer(f"positions_{image_size}", positions.detach().clone())

    def embed(self, pixels: Tensor, image_size: int) -> Tensor:
        """Embed square `pixels` [B, 3, H, H] in [0, 255] as tokens [B, prefix + patches, C]."""
        pixels = (pixels - self.pixel_mean) * self.pixel_scale
        patches = self.vit.patch_embed.proj(pixels).flatten(2).transpose(1, 2)
        prefix = torch.cat([self.vit.cls_token, self.vit.reg_token], 1)
        patches = patches + self.get_buffer(f"positions_{image_size}")
        return torch.cat([prefix.expand(pixels.shape[0], -1, -1), patches], 1)

    def forward(self, x: Tensor, start: int, stop: int) -> Tensor:
        """Run the tokens [B, N, C] through the blocks in `range(start, stop)`."""
        x = x.half() if self.precision == "fp16" else x
        for index in range(start, stop):
            x = self._run_block(x, index)
        return x.float()

    def get_patch_tokens(self, x: Tensor) -> Tensor:
        """Return the layer-normalized patch tokens [B, N - prefix, C] of `x`."""
        return F.layer_norm(x[:, self.prefix_token_count :], (self.width,))

    def compute_class_token(self, x: Tensor) -> Tensor:
        """Run the last block for the class token only, and return that token [B, C]."""
        x = x.half() if self.precision == "fp16" else x
        x = self._run_block(x, self.depth - 1, class_token_only=True)
        token: Tensor = self.vit.norm(x.float())
        return token[:, 0]

    def compute_class_attention(self, x: Tensor) -> Tensor:
        """Return the last block's class-token attention over the patches, averaged over heads."""
        block = self.vit.blocks[-1]
        heads = block.attn.qkv(block.norm1(x)).unflatten(2, (3, block.attn.num_heads, -1))
        query, keys = heads[:, 0, 0], heads[:, self.prefix_token_count :, 1]
        logits = torch.einsum("bhd,bnhd->bhn", query, keys)
        attention: Tensor = (logits * block.attn.scale).softmax(2).mean(1)
        return attention

    @contextmanager
    def use_precision(self, precision: Precision) -> Iterator[None]:
        """Switch to the operators that export at `precision`, for the duration of the block."""
        self.precision = precision
        try:
            yield
        finally:
            self.precision = "fp32"

    def calibrate_quantization(self, run_forward_passes: Callable[[], object]) -> None:
        """Fit the int8 parameters to the activations that `run_forward_passes` produces."""
        for projections in self.projections:
            for projection in projections:
                projection.input_statistics = []
        run_forward_passes()
        for block, projections in zip(self.vit.blocks, self.projections, strict=True):
            for name, projection in zip(_LINEAR_LAYERS, projections, strict=True):
                projection.fit(block.get_submodule(name), center_inputs=_LINEAR_LAYERS[name])

    def _run_block(self, x: Tensor, index: int, *, class_token_only: bool = False) -> Tensor:
        block, precision = self.vit.blocks[index], self.precision
        qkv, proj, fc1, fc2 = self.projections[index]
        q, k, v = qkv(x, block.attn.qkv, precision, norm=block.norm1, chunk_count=3)
        if class_token_only:
            x, q = x[:, :1], q[:, :1]
        attended = _compute_attention(q, k, v, block.attn.num_heads, fused=precision != "fp32")
        x = x + proj(attended, block.attn.proj, precision, gain=block.ls1.gamma)[0]
        hidden = F.gelu(fc1(x, block.mlp.fc1, precision, norm=block.norm2)[0])
        result: Tensor = x + fc2(hidden, block.mlp.fc2, precision, gain=block.ls2.gamma)[0]
        return result


def _compute_attention(q: Tensor, k: Tensor, v: Tensor, head_count: int, *, fused: bool) -> Tensor:
    """Apply multi-head attention. ONNX Runtime's `fused` operator only works in an export."""
    if fused:
        return torch.onnx.ops.symbolic(
            "com.microsoft::MultiHeadAttention",
            (q, k, v),
            {"num_heads": head_count},
            dtype=q.dtype,
            shape=q.shape,
            version=1,
        )
    q, k, v = (x.unflatten(2, (head_count, -1)).transpose(1, 2) for x in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
