"""Weights that combine the K attribute maps and P part maps of an image into one heatmap."""

import numpy as np

from gemzsl._internal.types import FloatArray
from gemzsl.descriptions.normalization import normalize_attribute_name
from gemzsl.registry.class_registry import ClassRegistry


def compute_class_weights(class_name: str, registry: ClassRegistry) -> FloatArray:
    """Return the class graph's map weights [K] for a class, with undescribed groups zeroed."""
    inputs = registry.get_class_inputs(class_name)
    weights: FloatArray = registry.encode_classes(inputs).map_weights[0] * inputs.known_mask[0]
    return weights


def create_attribute_weights(name: str, registry: ClassRegistry, parts: list[str]) -> FloatArray:
    """Return one-hot weights [K + P] for the attribute `name`, or else for the part `name`."""
    vocabulary, key = registry.vocabulary, normalize_attribute_name(name)
    part_keys = [normalize_attribute_name(part) for part in parts]
    weights = np.zeros(len(vocabulary) + len(parts), np.float32)
    if key in part_keys and vocabulary.find_attribute(name) is None:
        weights[len(vocabulary) + part_keys.index(key)] = 1
    else:
        weights[vocabulary.get_attribute_index(name)] = 1
    return weights
