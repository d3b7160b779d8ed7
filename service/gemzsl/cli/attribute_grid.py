"""The image of `gemzsl gaze --sheet`: a grid of the heatmaps of a class's top attributes."""

from collections.abc import Sequence

from PIL import Image

from gemzsl.descriptions.formatting import format_evidence, format_probability
from gemzsl.images.contact_sheet import Panel, draw_contact_sheet
from gemzsl.images.decode import ImageSource
from gemzsl.recognizer import Recognizer


def render_attribute_grid(
    recognizer: Recognizer,
    image: ImageSource,
    *,
    class_name: str | None,
    trait_count: int,
    box: Sequence[float] | None,
) -> Image.Image:
    """Draw the image, its gaze heatmap, and the `trait_count` traits of largest absolute weight.

    The traits are those of `class_name`, or of the top prediction if that is None.
    """
    classes = None if class_name is None else [class_name]
    result = recognizer.classify(image, top_k=1, classes=classes, box=box, explain=True)
    prediction, gaze = result.predictions[0], recognizer.gaze(image, box=box)
    is_human_gaze = recognizer.manifest.capabilities.human_gaze
    gaze_caption = "where a person would look" if is_human_gaze else "where the model looks"
    panels = [Panel(gaze.load_image(), "photo"), Panel(gaze.overlay(), gaze_caption)]
    explanation, vocabulary = prediction.explanation, recognizer.classes.vocabulary
    all_evidence = explanation.for_ + explanation.against if explanation else []
    for evidence in sorted(all_evidence, key=lambda item: -abs(item.weight))[:trait_count]:
        overlay = recognizer.gaze(image, attribute=evidence.attribute, box=box).overlay()
        direction = "for" if evidence.weight >= 0 else "against"
        subtitle = f"speaks {direction} it ({evidence.weight:+.2f})"
        panels.append(Panel(overlay, format_evidence(vocabulary, evidence), subtitle))
    if class_name is not None:
        title = f"The traits of {prediction.name}"
    elif result.unknown:
        title = f"None of these. The nearest is {prediction.name}"
    else:
        title = f"{prediction.name}, {format_probability(prediction.probability)}"
    return draw_contact_sheet(title, panels)
