"""The layers and losses, against reference implementations and known values."""

import math

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gemzsl.descriptions.description import Description
from gemzsl.images.preprocess import pad_to_square_batch
from gemzsl_training.data.dataset import Split
from gemzsl_training.layers.attribute_attention import (
    cosine_loss,
    distance_loss,
    localization_loss,
    part_loss,
)
from gemzsl_training.layers.attribute_bins import AttributeBins
from gemzsl_training.layers.attribute_groups import AttributeGroups
from gemzsl_training.layers.crop_resize import CropResize, get_cell_centers, resample_to_grid
from gemzsl_training.layers.gaze_head import compute_fixation_density, gaze_loss
from gemzsl_training.models.vit_backbone import VitBackbone
from tests.fixtures import toy


def test_backbone_matches_timm():
    torch.manual_seed(0)
    options = {"embed_dim": 48, "depth": 2, "num_heads": 3, "img_size": 56, "init_values": 0.5}
    vit = timm.create_model("vit_small_patch14_reg4_dinov2", **options)
    backbone, pixels = VitBackbone(vit, [56]), torch.rand(2, 3, 56, 56) * 255
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]
    normalized = (pixels / 255 - mean) / std
    token = backbone.compute_class_token(backbone(backbone.embed(pixels, 56), 0, 1))
    torch.testing.assert_close(token, vit.forward_features(normalized)[:, 0], atol=1e-4, rtol=0)


@given(st.integers(0, 60), st.integers(0, 40), st.integers(20, 68), st.integers(20, 56))
def test_crop_resize_matches_pillow(x, y, width, height):
    image, box = toy.draw_bird(toy.SEEN[0], 0)[0], (x, y, x + width, y + height)
    pixels, size = map(torch.from_numpy, pad_to_square_batch([image], 160))
    region = torch.tensor([box]) / size.repeat(1, 2)
    crops = CropResize(160, 28)(pixels, size, region, use_integer_matmul=False)
    expected = np.asarray(image.resize((28, 28), Image.Resampling.BILINEAR, box))
    assert np.abs(crops[0].permute(1, 2, 0).numpy() - expected).max() < 3


def test_resample_to_grid_fills_only_the_region():
    resampled = resample_to_grid(
        torch.tensor([[[1.0, 2], [3, 4]]]),
        torch.tensor([[0.5, 0, 1, 0.5]]),
        get_cell_centers(2),
        get_cell_centers(4),
    )
    assert resampled[0].tolist() == [[0, 0, 1, 2], [0, 0, 3, 4], [0] * 4, [0] * 4]


def test_cosine_loss():
    loss = cosine_loss(
        torch.tensor([[3.0, 4]]), torch.tensor([[2.0, 0], [0, 5]]), torch.tensor([0]), 10
    )
    assert loss == pytest.approx(math.log(1 + math.exp(8 - 6)))


def test_distance_loss():
    positions = torch.tensor([[[0.0, 0], [1, 0], [1, 2]]])
    loss = distance_loss(torch.tensor([[[0.2, 0.5, 0.3], [1, 0, 0]]]), positions)
    assert loss == pytest.approx((0.2 * 1 + 0.3 * 4 + 0) / 2)


def test_localization_loss():
    loss = localization_loss(torch.tensor([[[0.1, 0.9], [-2, -1]]]), torch.tensor([[0.5, 0]]))
    assert loss == pytest.approx((0.4**2 + 1) / 2)


def test_part_loss_ignores_parts_that_are_not_visible():
    loss = part_loss(torch.tensor([[[0.25, 0.75], [1, 0]]]), torch.tensor([[[1.0, 0], [0, 0]]]))
    assert loss == pytest.approx(math.log(4), abs=1e-3)


def test_gaze_loss():
    density = compute_fixation_density(torch.tensor([[0.85, 0.15]]), 10)
    assert divmod(int(density.argmax()), 10) == (1, 8)
    assert gaze_loss(torch.zeros(1, 10, 10), density[None]) == pytest.approx(math.log(100))


def test_group_operations_handle_different_group_sizes(vocabulary):
    seen = Split.from_descriptions([Description("A", [1] * 16)], vocabulary, [], [])
    groups, values = AttributeGroups(AttributeBins(vocabulary, seen)), torch.arange(16.0)[None]
    assert groups.max(values).tolist() == [[3, 7, 11, 13, 14, 15]]
    assert groups.one_hot_argmax(values).nonzero()[:, 1].tolist() == [3, 7, 11, 13, 14, 15]
    torch.testing.assert_close(groups.sum(groups.log_softmax(values).exp()), torch.ones(1, 6))
