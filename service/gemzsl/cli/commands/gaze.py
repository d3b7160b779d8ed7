"""The `gemzsl gaze` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gemzsl._internal.atomic_write import (
    validate_output_file,
    validate_parent_directory,
    write_atomically,
)
from gemzsl.cli.options import (
    ModelOptions,
    OverwriteOption,
    build_option_error,
    expand_model_options,
)

_FORMATS_BY_SUFFIX = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}
_DEFAULT_TRAIT_COUNT = 6
_TOP_HELP = f"Number of traits in the --sheet grid.  [default: {_DEFAULT_TRAIT_COUNT}]"


@expand_model_options
def write_heatmap(
    image: Annotated[Path, Argument(exists=True, dir_okay=False, description="Input image.")],
    output_path: Annotated[Path, Option("--output", "-o", description="PNG, JPEG or WebP.")],
    attribute: Annotated[
        str | None, Option(metavar="NAME", description="Attribute to map.")
    ] = None,
    class_name: Annotated[
        str | None, Option("--class", metavar="NAME", description="Map this class's attributes.")
    ] = None,
    as_grid: Annotated[
        bool, Option("--sheet", description="Draw a grid of the top traits' heatmaps.")
    ] = False,
    top: Annotated[int | None, Option(ge=1, le=50, metavar="N", description=_TOP_HELP)] = None,
    box_text: Annotated[
        str | None, Option("--box", metavar="X0,Y0,X1,Y1", description="In pixels or fractions.")
    ] = None,
    overwrite: OverwriteOption = False,
    *,
    model_options: ModelOptions,
) -> None:
    """Write an image with a heatmap overlay.

    The default heatmap is the predicted human gaze or, for a model trained without gaze data, the
    model's attention. --sheet shows the traits of --class, or else of the top prediction.

    \b
    Examples:
      gemzsl gaze bird.jpg --output gaze.png
      gemzsl gaze bird.jpg --output tail.png --attribute "tail pattern: striped"
      gemzsl gaze bird.jpg --output sheet.png --sheet
    """
    from gemzsl.cli.attribute_grid import render_attribute_grid
    from gemzsl.options import parse_box

    if not (image_format := _FORMATS_BY_SUFFIX.get(output_path.suffix.lower())):
        raise build_option_error(f"--output must end in .png, .jpg or .webp, got {output_path}.")
    if output_path.exists() and output_path.samefile(image):
        raise build_option_error(f"--output {output_path} is the input image. Use another path.")
    if (as_grid or top) and attribute:
        raise build_option_error("--attribute cannot be combined with --sheet or --top.")
    validate_output_file(output_path, overwrite=overwrite)
    validate_parent_directory(output_path)
    box, trait_count = parse_box(box_text), top or _DEFAULT_TRAIT_COUNT
    with model_options.load_recognizer() as recognizer:
        if as_grid or top:
            output_image = render_attribute_grid(
                recognizer, image, class_name=class_name, trait_count=trait_count, box=box
            )
        else:
            heatmap = recognizer.gaze(image, attribute=attribute, class_name=class_name, box=box)
            output_image = heatmap.overlay()
    with write_atomically(output_path) as temporary_path:
        output_image.save(temporary_path, image_format)
