"""Converts the statements of a paragraph to traits of one vocabulary."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import takewhile

from gemzsl.descriptions.prose import lexicon
from gemzsl.descriptions.prose.attribute_index import get_attribute_index
from gemzsl.descriptions.prose.mentions import (
    Kind,
    Mention,
    Role,
    split_clauses,
    stem_words,
)
from gemzsl.descriptions.vocabulary import Vocabulary

_MAX_VALUES_PER_GROUP = 2
# The parts whose colors vote for the primary color, where the text states none.
_PRIMARY_COLOR_PARTS = ("back", "wing", "breast", "belly", "crown", "nape", "upperparts")
_NEGATION_WINDOW = 3
_NEGATIONS = frozenset(lexicon.NEGATIONS.split(", "))
_TRAILING_NEGATION = re.compile(
    rf"(?:is |are )?(?:{'|'.join(lexicon.TRAILING_NEGATIONS)}|not present|(?:no|lacking)(?= ,|$))"
)
_OTHER_TOPICS = frozenset(lexicon.NON_VISUAL_TOPICS.split(", "))
# A size word describes the subject only among the first tokens of the text.
_MAX_SIZE_POSITION = 6


class ProseReader:
    """Reads English descriptions in terms of `vocabulary`, whatever its attributes are."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._index = get_attribute_index(vocabulary)

    def read_traits(self, text: str) -> list[str]:
        """Return the traits that `text` states, in the vocabulary's order.

        A part with no color of its own takes that of the nearest related part: the back is grey if
        the upperparts are.
        """
        clauses = split_clauses(text)
        found = (m for words in clauses for m in self._index.finder.find_mentions(words))
        mentions = list(dict.fromkeys(found))
        mentions += self._find_subject_qualities(clauses)
        tints, marking_colors = (
            [m for m in mentions if m.kind is kind] for kind in (Kind.TINT, Kind.MARK_COLOR)
        )
        stated = [m for m in mentions if m.kind in (Kind.QUALITY, Kind.COLOR)] + tints
        values_by_group: dict[int, list[int]] = {}
        self._add_values(values_by_group, stated)
        self._add_values(
            values_by_group, [m._replace(part=lexicon.MARKINGS) for m in marking_colors]
        )
        for related in _infer_related_mentions(stated):
            self._add_values(values_by_group, related)
        self._add_values(values_by_group, marking_colors)
        # Wing bars and patches are large enough to count as a second color of the wing.
        wing_colors = [mention for mention in marking_colors if mention.part == "wing"]
        self._add_values(values_by_group, wing_colors, extend=True)
        indices = sorted(index for values in values_by_group.values() for index in values)
        return [*map(self._vocabulary.format_trait, indices), *self._read_scalars(text, clauses)]

    def _add_values(
        self,
        values_by_group: dict[int, list[int]],
        mentions: Iterable[Mention],
        *,
        extend: bool = False,
    ) -> None:
        """Add the attributes of `mentions` to groups with no value yet or, with `extend`, any."""
        closed_groups = set() if extend else set(values_by_group)
        for part, quality, kind in mentions:
            index = self._index.by_mention.get((part, quality))
            if index is None and kind is Kind.QUALITY and quality not in lexicon.QUALITIES:
                index = self._index.by_quality.get(quality)
            if index is None:
                continue
            group = int(self._vocabulary.group_indices[index])
            values = values_by_group.setdefault(group, [])
            attribute_kind = self._vocabulary.attributes[index].kind
            is_single = attribute_kind == "categorical" or (kind is Kind.QUALITY and part != "head")
            max_count = 1 if is_single else _MAX_VALUES_PER_GROUP
            has_room = attribute_kind == "binary" or len(values) < max_count
            if group not in closed_groups and index not in values and has_room:
                values.append(index)

    def _find_subject_qualities(self, clauses: list[list[str]]) -> Iterator[Mention]:
        """Yield the size and the body shape, from words such as "a small" and "woodpecker"."""
        for number, words in enumerate(clauses):
            appearance = takewhile(lambda word: stem_words([word])[0] not in _OTHER_TOPICS, words)
            tokens = self._index.finder.tokenize(list(appearance))
            for index, token in enumerate(tokens):
                is_of_part = Role.PART in [
                    following.role for following in tokens[index + 1 : index + 2]
                ]
                is_opening = number == 0 and index < _MAX_SIZE_POSITION and not is_of_part
                for quality in token.term.subject_qualities:
                    if is_opening or quality in lexicon.BODY_SHAPES:
                        yield Mention(lexicon.WHOLE_BODY, quality)

    def _read_scalars(self, text: str, clauses: list[list[str]]) -> list[str]:
        """Read the attributes that stand alone: `no eyespots`, `wingspan 95 mm`."""
        traits: dict[int, str] = {}
        lengths = {len(phrase) for phrase in self._index.by_stems}
        for stems in map(stem_words, clauses if lengths else ()):
            for start in range(len(stems)):
                for length in lengths:
                    index = self._index.by_stems.get(stems[start : start + length])
                    if index is not None and self._vocabulary.attributes[index].kind != "numeric":
                        is_negated = _is_negated(stems, start, start + length)
                        traits.setdefault(index, "no" if is_negated else "yes")
        for phrase, index in self._index.by_stems.items():
            is_numeric = self._vocabulary.attributes[index].kind == "numeric"
            if is_numeric and (number := self._read_number(text, phrase, index)):
                traits[index] = number
        return [f"{self._vocabulary.names[index]}: {traits[index]}" for index in sorted(traits)]

    def _read_number(self, text: str, phrase: tuple[str, ...], index: int) -> str | None:
        """Return the number after the attribute's name, if it is in the attribute's unit."""
        unit = self._vocabulary.attributes[index].unit or (phrase[-1] if phrase[1:] else "")
        name = r"[\W_]{1,3}".join(f"{re.escape(word)}(?:e?s)?" for word in phrase if word != unit)
        ending = rf"\s?{re.escape(unit)}\b" if unit else r"(?![.,\-\u2013]?\d)"
        number = r"(?:(?<!\w)[-\u2212])?\d{1,9}(?:\.\d{1,6})?"
        match = re.search(rf"\b{name}\b[^\d.,;]{{1,20}}?({number}){ending}", text, re.IGNORECASE)
        return match[1] if match and name else None


def _is_negated(stems: tuple[str, ...], start: int, stop: int) -> bool:
    """Return whether a negation precedes or follows `stems[start:stop]`, in the same phrase."""
    before = " ".join(stems[max(start - _NEGATION_WINDOW, 0) : start])
    before = re.split(r",|\b(?:but|with)\b", before)[-1]
    after = " ".join(stems[stop : stop + _NEGATION_WINDOW])
    return bool(_NEGATIONS.intersection(before.split()) or _TRAILING_NEGATION.match(after))


def _infer_related_mentions(mentions: list[Mention]) -> Iterator[list[Mention]]:
    """Yield mentions of related parts, in rounds of decreasing reliability."""
    known = list(mentions)
    for region in (*(name for name in lexicon.REGIONS if name != lexicon.WHOLE_BODY), None):
        if region is None:
            region = lexicon.WHOLE_BODY
            votes = Counter(
                m.quality for m in known if m.kind is Kind.COLOR and m.part in _PRIMARY_COLOR_PARTS
            )
            yield [Mention(region, color, Kind.COLOR) for color, _ in votes.most_common(1)]
        parts = lexicon.REGIONS[region].split(", ")
        sources = [mention for mention in mentions if mention.part == region]
        related = [source._replace(part=part) for part in parts for source in sources]
        known += related
        yield related
