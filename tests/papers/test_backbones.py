import pytest
import timm
import torch
from safetensors.torch import save_file

from gemzsl import GemzslError
from gemzsl_training.config.finetune import FinetuneBackboneConfig
from gemzsl_training.models.finetune_backbone import split_backbone

PIXELS = torch.randint(256, (2, 3, 64, 64), generator=torch.Generator().manual_seed(0)).byte()
INPUTS = PIXELS, torch.full((2, 2), 64.0), torch.tensor([[0.0, 0.0, 1.0, 1.0]] * 2)
SWIN_OPTIONS = {
    "img_size": 64,
    "embed_dim": 12,
    "depths": [1, 1],
    "num_heads": [1, 2],
    "window_size": 4,
}


def build_backbone(name, **overrides):
    fields = {"weights": "random", "side": 64, "input_side": 64, "least_crop": 1}
    fields |= {"frozen_through": "", "cached": False}
    return split_backbone(FinetuneBackboneConfig(name=name, **fields | overrides))


def compute_feature_map(name, **overrides):
    frozen, trainable = build_backbone(name, **overrides)
    return trainable(frozen(*INPUTS))


@pytest.mark.parametrize(
    ("name", "options", "grid_size", "channels"),
    [
        ("timm/test_resnet", {}, 2, 96),
        ("timm/test_convnext", {}, 2, 64),
        ("timm/test_vit", {"img_size": 64}, 4, 64),
        ("timm/swin_tiny_patch4_window7_224", SWIN_OPTIONS, 8, 24),
        ("torchvision/resnet18", {}, 2, 512),
        ("torchvision/squeezenet1_1", {}, 3, 512),
        ("torchvision/swin_t", {}, 2, 768),
        ("torchvision/shufflenet_v2_x0_5", {}, 2, 1024),
    ],
)
def test_backbone_outputs_feature_map_and_all_parameters_get_gradients(
    name, options, grid_size, channels
):
    frozen, trainable = build_backbone(name, options=options)
    feature_map = trainable(frozen(*INPUTS))
    assert (trainable.grid_size, trainable.channels) == (grid_size, channels)
    assert feature_map.features.shape == (2, grid_size * grid_size, channels)
    feature_map.pooled.square().sum().backward()
    assert all(weight.grad is not None for weight in trainable.parameters())


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("timm/test_resnet", "layer3"),
        ("timm/test_convnext", "stages.1"),
        ("torchvision/squeezenet1_1", "features.7"),
    ],
)
def test_split_freezes_layers_and_preserves_output(name, layer):
    frozen, trainable = build_backbone(name, frozen_through=layer)
    frozen_keys = {key.partition("model.")[2] for key in frozen.state_dict()}
    trainable_keys = {key.partition("model.")[2] for key in trainable.state_dict()}
    assert any(key.startswith(layer) for key in frozen_keys)
    assert frozen_keys & trainable_keys == {""}
    assert not any(weight.requires_grad for weight in frozen.parameters())
    assert torch.equal(trainable(frozen(*INPUTS)).features, compute_feature_map(name).features)


def test_weights_load_from_file_and_use_model_normalization(tmp_path):
    model = timm.create_model("test_resnet").eval()
    save_file(model.state_dict(), tmp_path / "weights.safetensors")
    mean, std = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    expected = model.forward_features((PIXELS / 255 - mean) / std).mean((2, 3))
    feature_map = compute_feature_map(
        "timm/test_resnet", weights=str(tmp_path / "weights.safetensors")
    )
    assert torch.allclose(feature_map.pooled, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("timm/resnet1000", {}, "timm has no model resnet1000"),
        ("timm/test_resnet.nonsense", {}, "cannot be built"),
        ("timm/test_resnet", {"options": {"no_such_option": 1}}, "no_such_option"),
        ("timm/test_resnet", {"weights": "missing.safetensors"}, "missing.safetensors"),
        ("timm/test_resnet", {"frozen_through": "layer9"}, "layer3, layer4"),
        (
            "timm/test_vit",
            {"options": {"dynamic_img_size": False}},
            "does not accept images of side=64",
        ),
        ("timm/test_vit", {"side": 160, "frozen_through": "blocks.1"}, "cannot be split"),
    ],
)
def test_invalid_backbone_config_raises_descriptive_error(name, overrides, message):
    with pytest.raises(GemzslError, match=message):
        build_backbone(name, **overrides)
