"""Strict reading of a loose trait such as `chestnut breast`: every word must have an effect."""

import re
from typing import NamedTuple

from gemzsl.config import MAX_LOOSE_TRAIT_LENGTH
from gemzsl.descriptions.prose import lexicon
from gemzsl.descriptions.prose.attribute_index import AttributeIndex, get_attribute_index
from gemzsl.descriptions.prose.mentions import (
    Role,
    Token,
    find_bindings,
    split_words,
    stem_words,
)
from gemzsl.descriptions.vocabulary import Vocabulary

# Any other symbol, as in `blue crown?` or `!blue crown`, may change the meaning.
_PLAIN_PHRASE = re.compile(r"(?:[\w\s,;]|(?<=\w)-(?=\w)|:(?!:))+\.?")
_UNSUPPORTED_ROLES = (Role.OTHER, Role.NEGATION, Role.MARK)
_QUALITY_ROLES = (Role.COLOR, Role.QUALITY)


class LooseReading(NamedTuple):
    """Exact traits: `stated` for the named parts, and `related` for the parts of a named region."""

    stated: list[str]
    related: list[str]


def read_loose_trait(trait: str, vocabulary: Vocabulary) -> LooseReading | None:
    """Return the exact traits that `trait` means, or None unless all of it maps to attributes."""
    if len(trait) > MAX_LOOSE_TRAIT_LENGTH or not _PLAIN_PHRASE.fullmatch(trait):
        return None
    if vocabulary.find_group(trait.partition(":")[0]):  # `group: value` takes only exact values.
        return None
    index, words = get_attribute_index(vocabulary), split_words(trait.replace(";", ","))
    if words and words[0] in lexicon.NEGATIONS.split(", "):
        negated = index.by_stems.get(stem_words(words[1:]))
        if negated is None or vocabulary.attributes[negated].kind == "numeric":
            return None
        return LooseReading([f"{vocabulary.names[negated]}: no"], [])
    aspects = set(words).intersection(lexicon.ASPECTS)
    tokens = index.finder.tokenize([word for word in words if word not in aspects], strict=True)
    if not (resolved := _resolve_tokens(tokens, index, vocabulary)):
        return None
    stated, related = resolved
    group_names = " ".join(vocabulary.attributes[i].group for i in stated + related)
    if not (stated or related) or not aspects.issubset(split_words(group_names)):
        return None
    stated_traits, related_traits = (
        [vocabulary.format_trait(i) for i in sorted(set(indices))] for indices in resolved
    )
    return LooseReading(stated_traits, related_traits)


def _resolve_tokens(
    tokens: list[Token], index: AttributeIndex, vocabulary: Vocabulary
) -> tuple[list[int], list[int]] | None:
    """Return the stated and the related attribute indices, or None if a token has no effect."""
    if any(token.role in _UNSUPPORTED_ROLES for token in tokens):
        return None
    stated, related, unused_parts = [], [], []
    for token in tokens:
        head_marks = _find_attributes(["head"], token.term.head_marks, index, vocabulary)
        stated += head_marks
        if token.role is Role.PART and not head_marks:
            unused_parts.append(token)
    for qualities, parts, marks in find_bindings(tokens):
        # Two qualities with no part may hide a misspelled part: `blue crow`, `black tall`.
        if marks or (not parts and len(qualities) > 1):
            return None
        for term in (token.term for token in qualities if token.role in _QUALITY_ROLES):
            meanings = term.colors or term.qualities
            if not parts:
                meanings = [*meanings, *term.subject_qualities]
                found = _find_attributes([lexicon.WHOLE_BODY], meanings, index, vocabulary)
                found = found or [
                    index.by_quality[m] for m in meanings[:1] if m in index.by_quality
                ]
                if not found:
                    return None
                stated += found
            for part in (token for token in parts if token.role is Role.PART):
                names = part.term.parts
                if found := _find_attributes(names, meanings, index, vocabulary):
                    stated += found
                elif found := _find_attributes(_list_subparts(names), meanings, index, vocabulary):
                    related += found
                else:
                    return None
                if part in unused_parts:
                    unused_parts.remove(part)
    return None if unused_parts else (stated, related)


def _list_subparts(parts: list[str]) -> list[str]:
    regions = (part for part in parts if part in lexicon.COMPOSITE_PARTS)
    return [subpart for region in regions for subpart in lexicon.REGIONS[region].split(", ")]


def _find_attributes(
    parts: list[str], meanings: list[str], index: AttributeIndex, vocabulary: Vocabulary
) -> list[int]:
    """Return, for each group of `parts`, the attribute of the first of `meanings` that it has."""
    indices_by_group: dict[str, int] = {}
    for part in parts:
        for meaning in meanings:
            if (found := index.by_mention.get((part, meaning))) is not None:
                indices_by_group.setdefault(vocabulary.attributes[found].group, found)
    return list(indices_by_group.values())
