"""Lookup of a vocabulary's attributes by the part and the quality that prose names."""

from collections import defaultdict
from functools import lru_cache

from gemzsl.descriptions.normalization import normalize_attribute_name
from gemzsl.descriptions.prose import lexicon
from gemzsl.descriptions.prose.mentions import MentionFinder, split_words, stem_words
from gemzsl.descriptions.vocabulary import Vocabulary


class AttributeIndex:
    """Attribute indices by canonical terms. Terms that fit several attributes are omitted.

    Attributes:
        by_mention: The values of groups, by part and quality.
        by_quality: The values whose quality occurs in only one group.
        by_stems: The ungrouped attributes, by the stems of their names.
        finder: A tokenizer that also knows the vocabulary's own parts and qualities.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        by_mention, by_quality, by_stems = defaultdict(list), defaultdict(list), defaultdict(list)
        for index, attribute in enumerate(vocabulary.attributes):
            group_words = split_words(normalize_attribute_name(attribute.group))
            if not attribute.value:
                by_stems[stem_words(group_words)].append(index)
                continue
            part = " ".join(word for word in group_words if word not in lexicon.ASPECTS)
            part = lexicon.WHOLE_BODY if part in lexicon.WHOLE_BODY_SYNONYMS else part
            value_words = split_words(normalize_attribute_name(attribute.value))
            # `has_tail_shape::forked_tail` is the quality `forked`.
            distinct = [word for word in value_words if stem_words([word])[0] != part]
            is_comparison = "than" in value_words or "as" in value_words
            quality = " ".join(value_words if is_comparison else distinct or value_words)
            by_mention[part, quality].append(index)
            by_quality[quality].append(index)
        self.by_mention = _select_unique(by_mention)
        self.by_quality = _select_unique(by_quality)
        self.by_stems = _select_unique(by_stems)
        parts = sorted({part for part, _ in by_mention})
        self.finder = MentionFinder(parts, filter(None, by_quality))


@lru_cache(maxsize=8)
def get_attribute_index(vocabulary: Vocabulary) -> AttributeIndex:
    """Return the index of `vocabulary`, which is built on first use."""
    return AttributeIndex(vocabulary)


def _select_unique[T](indices_by_key: dict[T, list[int]]) -> dict[T, int]:
    return {key: indices[0] for key, indices in indices_by_key.items() if key and len(indices) == 1}
