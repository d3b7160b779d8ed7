"""The `gemzsl classes` commands."""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gemzsl._internal.atomic_write import validate_output_file, write_atomically
from gemzsl.cli.options import (
    DEFAULT_MODEL,
    DEFAULT_STATE,
    ModelOption,
    OverwriteOption,
    StateOption,
    build_option_error,
    create_command_group,
    load_cpu_recognizer,
)
from gemzsl.cli.terminal import wrap_to_terminal

app = create_command_group(
    """Register, list and remove classes.

    \b
    Example:
      gemzsl classes add "Blue Tit" "crown color: blue" "breast color: yellow"
    """
)

_NameArgument = Annotated[str, Argument(description="Class name.")]
_ReplaceOption = Annotated[bool, Option("--replace", description="Replace existing descriptions.")]
_DryRunOption = Annotated[bool, Option("--dry-run", description="Validate without registering.")]


@app.command("list")
def list_classes(
    search: Annotated[list[str] | None, Argument(description="Terms to filter by.")] = None,
    registered: Annotated[
        bool, Option("--registered", description="Omit the seen classes.")
    ] = False,
    model: ModelOption = DEFAULT_MODEL,
    state: StateOption = DEFAULT_STATE,
) -> None:
    """List the seen and the registered classes.

    Example: gemzsl classes list warbler
    """
    from gemzsl.descriptions.normalization import normalize_class_name

    query = " ".join(search or ())
    terms, matches = normalize_class_name(query).split(), []
    with load_cpu_recognizer(model, state) as recognizer:
        summaries = recognizer.classes.summaries()
        resolved_key = recognizer.classes.get_snapshot().resolve_key(query)
    for summary in summaries:
        key = normalize_class_name(summary.name)
        is_match = key == resolved_key or all(term in key for term in terms)
        if is_match and not (summary.seen and registered):
            matches.append(summary)
    for summary in matches:
        kind = "seen" if summary.seen else "registered" if summary.active else "inactive"
        print(f"{kind:<10}  {summary.name}" + (f"  ({summary.reason})" if summary.reason else ""))
    if not matches:
        print("No class matches. Register one with `gemzsl classes add`.", file=sys.stderr)


@app.command("show")
def show_class(
    name: _NameArgument, model: ModelOption = DEFAULT_MODEL, state: StateOption = DEFAULT_STATE
) -> None:
    """Print a class's traits.

    For a seen class, these are the traits that the model predicts from its training images.

    Example: gemzsl classes show "Blue Jay"
    """
    from gemzsl.describing import Describer
    from gemzsl.descriptions.formatting import format_traits

    with load_cpu_recognizer(model, state) as recognizer:
        attributes = Describer(recognizer).from_class(name)
        traits = format_traits(recognizer.classes.vocabulary, attributes)
    print("\n".join(map(wrap_to_terminal, traits)))


@app.command("add")
def add_class(
    name: _NameArgument,
    traits: Annotated[list[str] | None, Argument(description="See `gemzsl attributes`.")] = None,
    option_traits: Annotated[
        list[str] | None,
        Option("--trait", "--traits", "-t", metavar="TRAIT", description="Add a trait."),
    ] = None,
    text: Annotated[
        str | None, Option("--text", description="English description to read traits from.")
    ] = None,
    base_class: Annotated[
        str | None, Option("--like", metavar="CLASS", description="Class to copy traits from.")
    ] = None,
    image_path: Annotated[
        Path | None,
        Option("--photo", exists=True, dir_okay=False, description="Image to describe."),
    ] = None,
    replace: _ReplaceOption = False,
    dry_run: _DryRunOption = False,
    model: ModelOption = DEFAULT_MODEL,
    state: StateOption = DEFAULT_STATE,
) -> None:
    """Register a class and list the most similar classes.

    With only a name, it prompts for the traits of each attribute group. --like and --photo supply
    the groups that the traits and --text do not specify.

    \b
    Examples:
      gemzsl classes add "Blue Tit"
      gemzsl classes add "Blue Tit" "crown color: blue" "breast color: yellow"
      gemzsl classes add "Kingfisher" --text "Electric blue above, chestnut below."
      gemzsl classes add "Marsh Tit" --like "Blue Tit" "crown color: black"
      gemzsl classes add "Mystery bird" --photo bird.jpg --dry-run
    """
    from gemzsl.cli.description_input import build_description
    from gemzsl.describing import Describer
    from gemzsl.descriptions.formatting import format_group_name

    traits = [*(traits or ()), *(option_traits or ())]
    with load_cpu_recognizer(model, state) as recognizer:
        description = build_description(
            recognizer,
            name,
            traits,
            text=text,
            base_class=base_class,
            image_path=image_path,
            replace=replace,
        )
        (result,) = recognizer.classes.add([description], replace=replace, dry_run=dry_run)
        print(f"{'Dry run: ' if dry_run else ''}{result.name}: {result.status}")
        if result.inferred_traits is not None:
            print("Inferred traits:", *result.inferred_traits or ["(none)"], sep="\n  ")
        similar = Describer(recognizer).find_similar_classes(description)
        print(f"Most similar: {', '.join(neighbor.name for neighbor in similar.confused_with)}")
        if similar.helpful_groups:
            vocabulary = recognizer.classes.vocabulary
            groups = (format_group_name(vocabulary, group) for group in similar.helpful_groups)
            print(f"To distinguish it, describe: {', '.join(groups)}")


@app.command("examples")
def update_examples(
    name: _NameArgument,
    images: Annotated[
        list[Path] | None, Argument(exists=True, description="Files or directories.")
    ] = None,
    clear: Annotated[bool, Option("--clear", description="Delete the example images.")] = False,
    model: ModelOption = DEFAULT_MODEL,
    state: StateOption = DEFAULT_STATE,
) -> None:
    """Add, count or delete a class's example images.

    A few example images improve the accuracy for a registered class.

    Example: gemzsl classes examples "Blue Tit" bird.jpg
    """
    from gemzsl.images.discovery import find_images

    if clear and images:
        raise build_option_error("Image arguments and --clear are mutually exclusive.")
    with load_cpu_recognizer(model, state) as recognizer:
        if clear:
            recognizer.examples.remove(name)
        elif images:
            recognizer.examples.add(name, list(find_images(images)))
        print(f"Example images of {name}: {len(recognizer.examples.ids(name))}")


@app.command("import")
def import_classes(
    source: Annotated[Path, Argument(description="CSV, TSV or xlsx table, or dataset directory.")],
    replace: _ReplaceOption = False,
    dry_run: _DryRunOption = False,
    model: ModelOption = DEFAULT_MODEL,
    state: StateOption = DEFAULT_STATE,
) -> None:
    """Register the classes of a table in one transaction.

    A table has one row per class: a `name` column, then either one column per group that
    `gemzsl attributes` lists, a `traits` column of semicolon-separated traits, or a `text` column.

    Example: gemzsl classes import my-birds.csv
    """
    with load_cpu_recognizer(model, state) as recognizer:
        registrations = recognizer.import_classes(source, replace=replace, dry_run=dry_run)
    for registration in registrations:
        if registration.inferred_traits is not None:
            print(f"{registration.name}: {'; '.join(registration.inferred_traits) or '(none)'}")
    counts = Counter(registration.status for registration in registrations)
    print(
        f"{'Dry run: ' if dry_run else ''}{counts['created']} created, {counts['replaced']} "
        f"replaced, {counts['unchanged']} unchanged, {counts['skipped']} seen classes skipped."
    )


@app.command("export")
def export_classes(
    file: Annotated[Path, Argument(description="CSV file to write.")],
    overwrite: OverwriteOption = False,
    skip_inactive: Annotated[
        bool, Option("--skip-inactive", description="Omit classes that do not fit the model.")
    ] = False,
    model: ModelOption = DEFAULT_MODEL,
    state: StateOption = DEFAULT_STATE,
) -> None:
    """Write the registered classes to an importable CSV file.

    Example: gemzsl classes export classes.csv
    """
    from gemzsl.descriptions.class_table import write_table
    from gemzsl.storage.storage import validate_state_exists

    if file.suffix.lower() != ".csv":
        raise build_option_error(f"The output file must end in .csv, got {file}.")
    validate_output_file(file, overwrite=overwrite)
    validate_state_exists(state)
    with load_cpu_recognizer(model, state) as recognizer:
        registry = recognizer.classes
        if not skip_inactive:
            registry.validate_complete_export("--skip-inactive")
        lines = write_table(registry.iter_descriptions(), registry.vocabulary)
        class_count = 0
        with write_atomically(file) as path, path.open("w", encoding="utf-8", newline="") as table:
            table.write(next(lines))  # The header.
            for line in lines:
                table.write(line)
                class_count += 1
        print(f"Wrote {class_count} classes to {file}.", file=sys.stderr)
        if omitted_count := len(registry.find_unexportable_names()):
            print(f"Omitted {omitted_count} inactive classes.", file=sys.stderr)


@app.command("remove")
def remove_class(
    name: _NameArgument, model: ModelOption = DEFAULT_MODEL, state: StateOption = DEFAULT_STATE
) -> None:
    """Remove a registered class and its example images.

    Example: gemzsl classes remove "Blue Tit"
    """
    with load_cpu_recognizer(model, state) as recognizer:
        recognizer.classes.remove(name)
    print(f"{name}: removed")
