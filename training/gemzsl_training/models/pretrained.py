"""Loads any timm or torchvision classifier as a feature extractor, without its head."""

from pathlib import Path
from typing import Any

import timm
import torchvision  # type: ignore[import-untyped]
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from gemzsl.artifacts.hub import guard_download
from gemzsl.errors import ErrorCode
from gemzsl_training.config.finetune import FinetuneBackboneConfig
from gemzsl_training.config.recipe import build_recipe_error

# The names that timm and torchvision give to the layers after the last feature map.
_HEAD_LAYERS = {"avgpool", "global_pool", "pre_logits", "classifier", "fc", "head", "heads"}
_HEAD_LAYERS |= {"flatten", "dropout", "aux1", "aux2", "AuxLogits"}


class TimmFeatures(nn.Module):
    """Returns a timm model's last feature map."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model: Any = model
        self.pixel_mean, self.pixel_std = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]

    def forward(self, x: Tensor) -> Tensor:
        features: Tensor = self.model.forward_features(x)
        return features


class TorchvisionFeatures(nn.Module):
    """Returns a torchvision model's last feature map, captured by a forward hook."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model: Any = model
        self.pixel_mean, self.pixel_std = IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
        name, layer = [item for item in model.named_children() if item[0] not in _HEAD_LAYERS][-1]
        self._last_layer = f"{name}.{len(layer) - 1}" if isinstance(layer, nn.ModuleList) else name

    def forward(self, x: Tensor) -> Tensor:
        outputs: list[Tensor] = []
        layer = self.model.get_submodule(self._last_layer)
        with layer.register_forward_hook(lambda _module, _inputs, output: outputs.append(output)):
            self.model(x)
        return outputs[0]


FeatureBackbone = TimmFeatures | TorchvisionFeatures


def load_backbone(config: FinetuneBackboneConfig) -> FeatureBackbone:
    """Build `config.name` with its published weights, random weights or those of a file.

    Raise `InvalidInputError` for an unknown model, invalid options or an incompatible file.
    """
    library, _, name = config.name.partition("/")
    architecture, _, tag = name.partition(".")
    available = timm.list_models() if library == "timm" else torchvision.models.list_models()
    if architecture not in available:
        raise build_recipe_error(f"{library} has no model {architecture}")
    pretrained = config.weights == "published"
    options: dict[str, Any] = config.options
    remedy = "set the backbone's `weights` to a safetensors file"
    with guard_download(f"the weights of {config.name}", ErrorCode.BACKBONE_UNAVAILABLE, remedy):
        try:
            if library == "timm":
                model = timm.create_model(name, pretrained=pretrained, **options)
            else:
                weights = (tag or "DEFAULT") if pretrained else None
                model = torchvision.models.get_model(architecture, weights=weights, **options)
        except (TypeError, KeyError, RuntimeError) as error:
            raise build_recipe_error(f"{config.name} cannot be built ({error})") from error
    if config.weights not in ("published", "random"):
        try:
            model.load_state_dict(load_file(Path(config.weights)))
        except (OSError, RuntimeError, SafetensorError) as error:
            cause = " ".join(str(error).split())[:200]
            problem = f"weights={config.weights!r} cannot be loaded into {config.name} ({cause})"
            raise build_recipe_error(problem) from error
    for layer_name in _HEAD_LAYERS & dict(model.named_children()).keys():
        model.add_module(layer_name, nn.Identity())
    return (TimmFeatures if library == "timm" else TorchvisionFeatures)(model).eval()
