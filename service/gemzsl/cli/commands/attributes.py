"""The `gemzsl attributes` command."""

import shlex
import sys
from typing import Annotated

from typer import Argument

from gemzsl.cli.options import DEFAULT_MODEL, ModelOption
from gemzsl.cli.terminal import wrap_to_terminal
from gemzsl.errors import ErrorCode, InvalidInputError

_EXAMPLE_VALUES_BY_KIND = {"binary": "yes", "proportion": "80%"}


def list_attributes(
    search: Annotated[list[str] | None, Argument(description="Terms to filter by.")] = None,
    model: ModelOption = DEFAULT_MODEL,
) -> None:
    """List the traits available to describe a class.

    Each line shows an attribute group and its valid values.

    \b
    Examples:
      gemzsl attributes
      gemzsl attributes crown
    """
    from gemzsl.artifacts.model_directory import ModelDirectory
    from gemzsl.descriptions.formatting import format_group_and_value, format_group_choices
    from gemzsl.descriptions.normalization import format_suggestions, normalize_attribute_name
    from gemzsl.descriptions.vocabulary import Vocabulary

    vocabulary = Vocabulary(ModelDirectory.open(model).manifest.attributes)
    query = " ".join(search or ())
    terms, indices = normalize_attribute_name(query).split(), []
    for index in range(len(vocabulary)):
        label = " ".join(format_group_and_value(vocabulary, index)).casefold()
        if all(term in label for term in terms):
            indices.append(index)
    if not indices:
        groups = format_group_choices(vocabulary)
        names = {name: name for group, values in groups.items() for name in (group, *values)}
        detail = f"No attribute matches {query!r}.{format_suggestions(' '.join(terms), names)}"
        raise InvalidInputError(ErrorCode.UNKNOWN_ATTRIBUTE, detail)
    for group, values in format_group_choices(vocabulary, indices).items():
        print(wrap_to_terminal(f"{group}: {', '.join(values)}"))
    if sys.stdout.isatty():
        attribute = vocabulary.attributes[indices[0]]
        group, value = format_group_and_value(vocabulary, indices[0])
        value = value or _EXAMPLE_VALUES_BY_KIND.get(attribute.kind) or format(attribute.low, "g")
        trait = shlex.quote(f"{group}: {value}")
        print(f"\nTo use them: gemzsl classes add NAME {trait} ...", file=sys.stderr)
