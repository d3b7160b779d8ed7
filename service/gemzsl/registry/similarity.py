"""Finds the known classes most similar to a description, and the groups that would separate it."""

from contextlib import suppress

import numpy as np
from pydantic import BaseModel, Field

from gemzsl._internal.types import FloatArray
from gemzsl.config import MAX_CLASSES_WITH_SUGGESTIONS
from gemzsl.descriptions.normalization import normalize_class_name
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.errors import ConflictError, InvalidInputError
from gemzsl.inference.scoring import top_k_indices
from gemzsl.inference.signatures import ClassInputs
from gemzsl.registry.class_registry import ClassRegistry
from gemzsl.schemas import Lookalike, Registration

_SIMILAR_CLASS_COUNT = 3
_HELPFUL_GROUP_COUNT = 3


class Lookalikes(BaseModel):
    """The known classes most similar to a description, and how to distinguish it from them."""

    confused_with: list[Lookalike] = Field(description="The most similar known classes.")
    helpful_groups: list[str] = Field(description="Undescribed groups that would separate them.")


def find_similar_classes(name: str, inputs: ClassInputs, registry: ClassRegistry) -> Lookalikes:
    """Compare the single class in `inputs` with every active class except `name`, by cosine."""
    snapshot, query = registry.get_snapshot(), registry.encode_classes(inputs)
    with registry.store.begin_read() as repository:
        key = repository.resolve_cub_key(normalize_class_name(name))
    excluded_index = snapshot.index_by_key.get(registry.seen.find_key(key) or key)
    similarities = snapshot.compute_cosine_similarities(query.prototype[0])
    nearest = top_k_indices(similarities, _SIMILAR_CLASS_COUNT + 1)
    neighbors, differences = [], []
    for index in nearest[nearest != excluded_index][:_SIMILAR_CLASS_COUNT].tolist():
        neighbor_name, is_seen = snapshot.names[index], index < snapshot.seen_class_count
        similarity = round(float(similarities[index]), 4)
        neighbors.append(Lookalike(name=neighbor_name, seen=is_seen, similarity=similarity))
        neighbor = registry.encode_classes(registry.get_class_inputs(neighbor_name, snapshot))
        differences.append(query.map_weights[0] - neighbor.map_weights[0])
    groups = _rank_undescribed_groups(differences, inputs.known_mask[0], registry.vocabulary)
    return Lookalikes(confused_with=neighbors, helpful_groups=groups)


def attach_similar_classes(registrations: list[Registration], registry: ClassRegistry) -> None:
    """Set `confused_with` and `helpful_groups` in place, unless there are too many classes."""
    if len(registrations) > MAX_CLASSES_WITH_SUGGESTIONS:
        return
    for registration in registrations:
        # The class is already committed. If another client has removed it, omit the suggestions.
        with suppress(ConflictError, InvalidInputError):
            if not registration.seen:
                inputs = registry.get_class_inputs(registration.name)
                result = find_similar_classes(registration.name, inputs, registry)
                registration.confused_with = result.confused_with
                registration.helpful_groups = result.helpful_groups


def _rank_undescribed_groups(
    differences: list[FloatArray], known_mask: FloatArray, vocabulary: Vocabulary
) -> list[str]:
    """Return the undescribed groups with the largest sum of squared `differences`.

    Each difference [K] is between the map weights of the class and of one neighbor. Map weights
    are the model's estimate of all attributes, described or not, scaled by their importance.
    """
    undescribed = np.unique(vocabulary.group_indices[known_mask == 0])
    if not (undescribed.size and differences):
        return []
    distances = np.bincount(vocabulary.group_indices, np.square(differences).sum(0))
    top_groups = undescribed[top_k_indices(distances[undescribed], _HELPFUL_GROUP_COUNT)]
    return [vocabulary.groups[index] for index in top_groups]
