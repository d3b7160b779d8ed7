"""Builds a recipe's frozen backbone from its pretrained weights."""

from pathlib import Path
from typing import Any, NamedTuple

import timm
import torch
from safetensors.torch import load_file, save_file

from gemzsl.artifacts.hub import download_weights
from gemzsl_training.config.encoder import EncoderConfig
from gemzsl_training.config.recipe import build_recipe_error
from gemzsl_training.models.vit_backbone import VitBackbone


class PretrainedWeights(NamedTuple):
    """A frozen backbone's safetensors file, and its Hugging Face source if it has one."""

    path: Path
    repo: str | None
    revision: str | None


def build_vit_backbone(
    config: EncoderConfig, temporary_directory: Path
) -> tuple[VitBackbone, PretrainedWeights]:
    """Return the backbone and its weights file. Raise `InvalidInputError` if `config` is invalid.

    With an empty `backbone.repo`, random weights are written to `temporary_directory`.
    """
    name, repo = config.backbone.architecture, config.backbone.repo
    revision = config.backbone.revision or None
    if not timm.is_model(name) or "reg4_dinov2" not in name:
        raise build_recipe_error(
            f"backbone.architecture must be a timm DINOv2 model with registers, got {name!r}"
        )
    torch.manual_seed(0)
    options: dict[str, Any] = config.backbone.options
    vit = timm.create_model(name, **options)
    if repo:
        path = download_weights(repo, revision)
        vit.load_state_dict(load_file(path))
    else:
        file_count = len(list(temporary_directory.iterdir()))
        path = temporary_directory / f"untrained-{file_count}.safetensors"
        save_file(vit.state_dict(), path)
    backbone = VitBackbone(vit, {config.glance.side, config.look.side})
    _validate_sizes(config, backbone)
    return backbone, PretrainedWeights(path, repo or None, revision)


def _validate_sizes(config: EncoderConfig, backbone: VitBackbone) -> None:
    coarse, crop, patch_size = config.glance, config.look, backbone.patch_size
    if coarse.side % patch_size or crop.side % patch_size:
        raise build_recipe_error(
            f"glance.side and look.side must be multiples of the patch size {patch_size}, "
            f"got {coarse.side} and {crop.side}"
        )
    if max(coarse.blocks, *crop.prune_after, 0) >= backbone.depth:
        raise build_recipe_error(
            f"glance.blocks and look.prune_after must be less than the depth {backbone.depth}, "
            f"got {coarse.blocks} and {crop.prune_after}"
        )
    if max(crop.keep, default=0) > (limit := (crop.side // patch_size) ** 2):
        raise build_recipe_error(f"look.keep must be at most {limit} patches, got {crop.keep}")
