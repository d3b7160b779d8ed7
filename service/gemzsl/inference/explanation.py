"""Leave-one-group-out attribution of a class's score."""

from dataclasses import dataclass

import numpy as np

from gemzsl._internal.types import FloatArray
from gemzsl.artifacts.manifest import Attribute
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.images.decode import Box
from gemzsl.images.heatmap import find_peak
from gemzsl.inference.engine import InferenceEngine
from gemzsl.inference.scoring import compute_logits
from gemzsl.inference.signatures import ClassInputs
from gemzsl.schemas import Evidence, Explanation


@dataclass(frozen=True)
class Explainer:
    """Explains scores on one image, given its `embedding` and its attribute `maps` over `box`."""

    engine: InferenceEngine
    vocabulary: Vocabulary
    embedding: FloatArray
    maps: FloatArray
    box: Box

    def explain(self, inputs: ClassInputs, temperature: float) -> Explanation:
        """Weight each described group of one class by the score lost when it is masked."""
        group_indices, values = self.vocabulary.group_indices, inputs.values[0]
        # A no, or a number of zero, is a statement. A group of proportions that are zero is not.
        is_zero_meaningful = ~self.vocabulary.is_grouped_proportion
        is_stated = (values != 0) | (is_zero_meaningful & (inputs.known_mask[0] > 0))
        groups = np.unique(group_indices[is_stated])
        # One mask for each group, and a last one that removes nothing.
        masks = (group_indices != np.append(groups, -1)[:, None]).astype(np.float32)
        classes = self.engine.encode_classes(
            inputs.with_descriptions(values * masks, inputs.known_mask * masks)
        )
        scores = compute_logits(self.embedding, classes.prototype, classes.bias) / temperature
        evidence = []
        for group, weight in zip(groups, (scores[-1] - scores[:-1]).tolist(), strict=True):
            index = int(np.where(group_indices == group, values, -np.inf).argmax())
            peak, attribute = (
                find_peak(self.maps[index], self.box),
                self.vocabulary.attributes[index],
            )
            evidence.append(
                Evidence(
                    group=attribute.group,
                    attribute=attribute.name,
                    value=_get_stated_value(attribute, float(str(values[index]))),
                    weight=weight,
                    x=peak.x,
                    y=peak.y,
                )
            )
        evidence.sort(key=lambda item: -abs(item.weight))
        positive = [item for item in evidence if item.weight >= 0]
        negative = [item for item in evidence if item.weight < 0]
        return Explanation.model_validate({"for": positive, "against": negative})


def _get_stated_value(attribute: Attribute, value: float) -> bool | float | None:
    """Return `Evidence.value`. It is None for a group's value that the class has."""
    if attribute.value:
        return None if value else False
    return value >= 0.5 if attribute.kind == "binary" else value
