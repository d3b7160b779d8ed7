"""Encoding of stored descriptions, which may have been written for another model's attributes."""

from gemzsl.descriptions.description import Description, EncodedDescription
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.errors import InvalidInputError


def try_encode(description: Description, vocabulary: Vocabulary) -> EncodedDescription | str:
    """Return the encoded description, or the error message if it does not fit `vocabulary`."""
    try:
        return description.encode(vocabulary)
    except InvalidInputError as error:
        return error.detail


def are_equivalent(first: Description, second: Description, vocabulary: Vocabulary) -> bool:
    """Return True if both descriptions fit `vocabulary` and have the same text and meaning."""
    if first.text != second.text:
        return False
    left, right = try_encode(first, vocabulary), try_encode(second, vocabulary)
    return not isinstance(left, str) and not isinstance(right, str) and left.is_equivalent(right)
