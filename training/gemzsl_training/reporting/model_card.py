"""Renders the model card, the `README.md` of a model directory."""

from typing import Any

from gemzsl.artifacts.manifest import Manifest
from gemzsl_training.reporting.markdown_tables import format_accuracy_table, format_metrics_table

# `validate_output_directory` recognizes a card by its first line.
_TEMPLATE = """\
# {manifest.name}

A zero-shot image classifier for gemzsl, version `{manifest.version}`. It was trained on
{class_count} seen classes, and recognizes unseen ones from {attribute_count} attributes.

## License terms

{manifest.terms}

## Training details

- **Method:** {manifest.method}
{fields}
- **Recipe:** The resolved configuration is in `manifest.json`

The model files contain no images, fixations or word vectors.

## Accuracy

{protocol}

{tables}

## Limitations

- Probabilities are calibrated for images of the candidate classes. An image of a similar class
  that is not registered is still classified, often with high confidence.
- `unknown` flags an out-of-distribution image. It does not detect an unregistered class.
- Classes that match the same description cannot be distinguished. Add traits or example images.
- The model classifies one object per image. Pass a `box` if there are several, or it is very small.
"""
_TEST_PROTOCOL = """\
Test set results of `gemzsl evaluate` on the exported model ({served}). Gamma, the temperatures
and the mixing weights were fitted on validation classes, not on the test set."""
_VALIDATION_PROTOCOL = """\
The dataset has no test images. These are cross-validation results on the validation classes,
on which the calibration was also fitted."""


def render_model_card(manifest: Manifest, fields: dict[str, str]) -> str:
    """Return the card of an evaluated model. `fields` are listed under "Training details"."""
    assert manifest.accuracy is not None
    metrics = manifest.accuracy
    has_test_set = metrics["ece"] is not None
    return _TEMPLATE.format(
        manifest=manifest,
        class_count=len(manifest.seen_classes),
        attribute_count=len(manifest.attributes),
        fields="\n".join(f"- **{title}:** {value}" for title, value in fields.items()),
        protocol=_TEST_PROTOCOL.format_map(metrics) if has_test_set else _VALIDATION_PROTOCOL,
        tables=format_metrics_table(metrics if has_test_set else metrics["validation"]),
    )


def render_recalibrated_card(
    card: str, old: Manifest, new: Manifest, image_count: int, metrics: dict[str, dict[str, Any]]
) -> str:
    """Return `card` with the name and version of `new`, and `metrics` as its accuracy section."""
    accuracy = (
        f"## Accuracy\n\nThis is {old.name} `{old.version}`, recalibrated on {image_count} images "
        f"by `gemzsl calibrate`.\n\n{format_accuracy_table('Calibration set', metrics)}\n\n"
    )
    head, _, tail = card.partition("\n")[2].partition("## Accuracy")
    # The next heading is "Limitations", or "Limits" in a card written by gemzsl 0.1.0.
    limitations = "".join(tail.partition("## Limit")[1:])
    return f"# {new.name}\n{head.replace(old.version, new.version)}{accuracy}{limitations}"
