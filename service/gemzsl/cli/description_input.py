"""Builds the description for `gemzsl classes add`, from its arguments or interactive prompts."""

import sys
from dataclasses import replace as replace_fields
from pathlib import Path

import typer

from gemzsl.cli.options import build_option_error
from gemzsl.cli.terminal import wrap_to_terminal
from gemzsl.describing import Describer
from gemzsl.descriptions.description import Description
from gemzsl.descriptions.formatting import format_group_choices, format_traits
from gemzsl.descriptions.normalization import normalize_class_name, validate_name
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.errors import ConflictError, ErrorCode, InvalidInputError, truncate_repr
from gemzsl.recognizer import Recognizer
from gemzsl.tabular.cell_values import split_traits

_DONE_KEYWORD = "done"


def build_description(
    recognizer: Recognizer,
    name: str,
    trait_arguments: list[str],
    *,
    text: str | None,
    base_class: str | None,
    image_path: Path | None,
    replace: bool,
) -> Description:
    """Describe `name` by `trait_arguments` and `text`, which override a class's or an image's.

    Without any of the four, prompt for the traits.
    """
    name, traits = validate_name(name), split_traits(";".join(trait_arguments))
    if base_class and image_path:
        raise build_option_error("--like and --photo are mutually exclusive.")
    describer = Describer(recognizer)
    stated = Description.parse({"name": name, "traits": traits or None, "text": text})
    if image_path:
        attributes = describer.from_photo(image_path)
    elif base_class:
        attributes = describer.from_class(base_class)
    elif traits or text is not None:
        return stated
    else:
        return Description(name, traits=_prompt_for_traits(recognizer, name, replace))
    if stated.text:
        description = replace_fields(
            stated, attributes=describer.remove_overridden(attributes, stated)
        )
        attributes = describer.apply_overrides(attributes, stated)
    else:
        attributes = describer.apply_overrides(attributes, stated) if traits else attributes
        description = Description(name, attributes)
    print(
        f"Traits of {name}:", *format_traits(recognizer.classes.vocabulary, attributes), sep="\n  "
    )
    return description


def _prompt_for_traits(recognizer: Recognizer, name: str, replace: bool) -> list[str]:
    if not sys.stdin.isatty():
        detail = "Specify traits (`gemzsl attributes` lists them), --like CLASS or --photo FILE."
        raise InvalidInputError(ErrorCode.INVALID_DESCRIPTION, detail)
    # Validate the name first, so that a conflict does not discard the user's input.
    registry = recognizer.classes
    registry.seen.reject_name(name)
    with registry.store.begin_read() as repository:
        key = repository.resolve_cub_key(normalize_class_name(name))
        repository.reject_unrelated_classes([key])
    if key in registry.get_snapshot().registered and not replace:
        raise ConflictError(ErrorCode.CLASS_EXISTS, f"Class {truncate_repr(name)} already exists.")
    groups, traits = format_group_choices(registry.vocabulary), []
    typer.echo(f"Describe {name}. Separate multiple values with commas.", err=True)
    typer.echo(f'Press Enter to skip a group, or type "{_DONE_KEYWORD}" to save.', err=True)
    for number, (group, choices) in enumerate(groups.items(), 1):
        heading = wrap_to_terminal(f"{number}/{len(groups)}  {', '.join(choices)}")
        typer.echo(f"\n{heading}", err=True)
        response = _prompt_for_group(registry.vocabulary, name, group)
        if response.casefold() == _DONE_KEYWORD:
            break
        if response:
            traits.append(f"{group}: {response}")
    return traits


def _prompt_for_group(vocabulary: Vocabulary, name: str, group: str) -> str:
    """Prompt until the response is valid for `group`, empty, or `_DONE_KEYWORD`."""
    while True:
        response: str = typer.prompt(group, default="", show_default=False, err=True).strip()
        try:
            if response and response.casefold() != _DONE_KEYWORD:
                Description(name, traits=[f"{group}: {response}"]).encode(vocabulary)
            return response
        except InvalidInputError as error:
            typer.echo(wrap_to_terminal(error.detail), err=True)
