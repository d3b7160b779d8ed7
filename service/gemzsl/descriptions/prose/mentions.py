"""Finds in English prose which quality belongs to which part: "legs yellow", "a black bill"."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from gemzsl.descriptions.prose import lexicon


class Role(StrEnum):
    """A token's role. A clause is matched as the string of its tokens' roles."""

    COLOR = "C"
    QUALITY = "Q"
    PART = "P"
    MARK = "M"
    SUBJECT = "S"
    NEGATION = "n"
    COMMA = ","
    AND = "&"
    ARTICLE = "a"
    VERB = "v"
    PREPOSITION = "o"
    WITH = "w"
    OTHER = "x"


_FUNCTION_WORDS = {
    Role.NEGATION: lexicon.NEGATIONS,
    Role.AND: "and, or, to, but",
    Role.ARTICLE: "the, a, an, its, their, his",
    Role.VERB: "is, are, being, appear, look",
    Role.PREPOSITION: "on, over, across, from, in, down, along, of, at, around, cover",
    Role.WITH: "with, has, have, having, by",
    Role.SUBJECT: "bird, species, animal",
}
# Words that modify a color or a part without changing it.
_MODIFIERS = re.compile(
    r"\w{3,}ly|very|rather|fairly|all|dark|darker|pale|paler|light|bright|deep|dull|rich|warm|soft|"
    r"pure|clean|vivid|brilliant|bold|glossy|velvety?|shining|upper|lower|whole|entire|colored|like|"
    r"shaped|stout|heavy|strong|sharp|narrow|bare|naked|otherwise|remaining|feathers?|both|also|"
    r"central|outer|inner|rest|warmer|duller|brighter|lighter|faint|shaggy|satiny|blazing|zebra|"
    r"[\d.]+"
)
_SHADES = re.compile(lexicon.SHADES.replace(", ", "|"))
_WORD = re.compile(r"\d++(?:\.\d++)+|[^\W_]+|,")
# Unicode normalization is quadratic in a run of combining marks, so it is applied in chunks.
_NON_ASCII_CHUNK = re.compile(r".?[^\x00-\x7f]{1,100}")
_CONTRACTED_NOT = re.compile(r"n['\u2019]t\b")
_PLURAL_ENDING = re.compile(r"(?<=[cs]h)es$|(?<=\w\w[^su])s$")
# A line break ends a clause, unless the next line continues a wrapped sentence.
_CLAUSE_END = re.compile(
    r"[!?;]|\.(?!(?<=\d\.)\d)|\n(?![ \t]*+[a-z])|\b(?:while|whereas|although|though)\b"
)
_SPELLINGS = {"gray": "grey", "colour": "color", "coloured": "colored"}
_PREPOSITIONS_OR_PARTS = ("above", "below", "beneath", "underneath")
_ARTICLES = ("the", "a", "an", "its", "each")
_MAX_CLAUSE_TOKENS = 200

# Qualities before their parts: "short, thin black bill and legs", "white on the head and body".
# A list of parts ends before one that starts a statement of its own, as in "..., legs yellow".
_QUALITIES_BEFORE_PARTS = re.compile(
    r"(?P<qualities>(?<![Pv])[CQ](?:[,&]*[CQ])*+|[CQ](?:&?[CQ])*+)"
    r"(?P<marks>M(?:&?M)*+x?)?(?:oa?|(?<=[Mx])a)?"
    r"(?P<parts>P(?:(?:&|oa?)?P|,&?P(?!(?:&P)*v?C++(?![PM])))*+)(?P<trailing_mark>M)?"
)
_PART_LIST = re.compile(r"P(?:[,&]*a?P)*+")
_QUALITY_LIST = re.compile(r"[CQ](?:[,&]*[CQ])*+")


@dataclass
class Term:
    """The meanings of a word or phrase, each a list of canonical terms."""

    colors: list[str] = field(default_factory=list)
    qualities: list[str] = field(default_factory=list)
    parts: list[str] = field(default_factory=list)
    marks: list[str] = field(default_factory=list)
    head_marks: list[str] = field(default_factory=list)
    subject_qualities: list[str] = field(default_factory=list)

    def get_role(self) -> Role:
        """Return the role of the first meaning that the term has."""
        if self.colors:
            return Role.COLOR
        if self.parts or self.head_marks:
            return Role.PART
        if self.qualities:
            return Role.QUALITY
        return Role.MARK if self.marks else Role.QUALITY


class Kind(Enum):
    """What a mention says about its part."""

    QUALITY = auto()
    COLOR = auto()
    TINT = auto()  # the "blue" of "blue-grey"
    MARK_COLOR = auto()  # the "white" of "white wing bars"


class Mention(NamedTuple):
    """A statement that `part` has `quality`. Both are canonical terms."""

    part: str
    quality: str
    kind: Kind = Kind.QUALITY


class Token(NamedTuple):
    """A word or a phrase of the lexicon."""

    role: Role
    term: Term


class Binding(NamedTuple):
    """The `qualities` of `parts`, or of the subject if there are none, or of their `marks`."""

    qualities: list[Token]
    parts: list[Token]
    marks: list[Token]


def split_words(text: str) -> list[str]:
    """Return the words and commas of `text`, in lower case and US spelling (but `grey`)."""
    text = _NON_ASCII_CHUNK.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    words = _WORD.findall(_CONTRACTED_NOT.sub(" not", text.casefold()))
    return [_SPELLINGS.get(word, word) for word in words]


def stem_words(words: Iterable[str]) -> tuple[str, ...]:
    """Remove plural endings."""
    return tuple(_PLURAL_ENDING.sub("", word) if word.endswith("s") else word for word in words)


_OTHER_PLUMAGES, _MAIN_PLUMAGES = (
    {stem_words(phrase.split()) for phrase in phrases.split(", ")}
    for phrases in (lexicon.OTHER_PLUMAGES, lexicon.MAIN_PLUMAGES)
)


def split_clauses(text: str) -> list[list[str]]:
    """Return the words of each clause about the main plumage, or of all if there are none."""
    clauses = [words for clause in _CLAUSE_END.split(text) if (words := split_words(clause))]
    main_clauses = []
    for words in clauses:
        stems = stem_words(words)
        phrases = [
            {stems[index : index + 1], stems[index : index + 2]} for index in range(len(stems))
        ]
        cut = next((index for index, found in enumerate(phrases) if found & _OTHER_PLUMAGES), None)
        if cut is None:
            main_clauses.append(words)
        elif any(found & _MAIN_PLUMAGES for found in phrases[: max(cut - 1, 0)]):
            # "Males and females are black" describes both. "Males are black, females brown" not.
            main_clauses.append(words if cut <= 3 else _cut_clause(words, cut))
        elif cut > 3:
            main_clauses.append(_cut_clause(words, cut))
    return main_clauses or clauses


def _cut_clause(words: list[str], index: int) -> list[str]:
    """Drop the phrase that contains `words[index]`, and all that follows it."""
    starts = [start for start in range(index) if words[start] in (",", "and", "but")]
    return words[: starts[-1] if starts else index]


class MentionFinder:
    """Reads clauses with the lexicon, extended by a vocabulary's own `parts` and `qualities`."""

    def __init__(self, parts: Iterable[str], qualities: Iterable[str]) -> None:
        terms: defaultdict[tuple[str, ...], Term] = defaultdict(Term)

        def add_table(table: Mapping[str, str], meaning: str) -> None:
            for canonical, synonyms in table.items():
                for phrase in filter(None, [canonical, *synonyms.split(", ")]):
                    getattr(terms[stem_words(split_words(phrase))], meaning).append(canonical)

        add_table(lexicon.COLORS, "colors")
        add_table(lexicon.QUALITIES, "qualities")
        add_table(lexicon.SIZES | lexicon.BODY_SHAPES, "subject_qualities")
        add_table(lexicon.PARTS, "parts")
        add_table(lexicon.HEAD_MARKS, "head_marks")
        add_table(lexicon.MARKS, "marks")
        add_table({part: "" for part in parts if stem_words(part.split()) not in terms}, "parts")
        for quality in qualities:
            term = terms[stem_words(quality.split())]
            if term.colors:  # The vocabulary's own "chestnut" precedes the lexicon's "rufous".
                term.colors.insert(0, quality)
            elif not term.parts and not term.head_marks and quality not in term.subject_qualities:
                term.qualities.insert(0, quality)
        self._tokens = {phrase: Token(term.get_role(), term) for phrase, term in terms.items()}
        for role, words in _FUNCTION_WORDS.items():
            for word in words.split(", "):
                self._tokens[stem_words([word])] = Token(role, Term())
        self._tokens[(",",)] = Token(Role.COMMA, Term())
        self._max_phrase_length = max(map(len, self._tokens))

    def tokenize(self, words: list[str], *, strict: bool = False) -> list[Token]:
        """Match the longest phrases, and drop modifiers and whatever is negated.

        With `strict`, only shades such as "pale" are dropped.
        """
        modifiers = _SHADES if strict else _MODIFIERS
        tokens: list[Token] = []
        stems, index, is_negated = stem_words(words), 0, False
        while index < len(stems):
            lengths = range(min(self._max_phrase_length, len(stems) - index), 0, -1)
            length = next((n for n in lengths if stems[index : index + n] in self._tokens), 1)
            token = self._tokens.get(stems[index : index + length])
            if token is None and not modifiers.fullmatch(words[index]):
                token = Token(Role.OTHER, Term())
            index += length
            next_word = words[index] if index < len(words) else ""
            if words[index - 1] in _PREPOSITIONS_OR_PARTS and next_word in _ARTICLES:
                token = Token(Role.OTHER, Term())
            elif words[index - 1] in ("dark", "darker") and self._is_sole_color(
                stems, index, tokens
            ):
                token = self._tokens["black",]
            if words[index - 1] in lexicon.TRAILING_NEGATIONS and not strict:
                while tokens and tokens[-1].role not in (Role.COMMA, Role.WITH):
                    tokens.pop()
            if token is not None:
                ends_negation = token.role in (Role.COMMA, Role.WITH) or words[index - 1] == "but"
                is_negated = token.role is Role.NEGATION or (is_negated and not ends_negation)
                if strict or not is_negated:
                    tokens.append(token)
        return tokens

    def _is_sole_color(self, stems: tuple[str, ...], index: int, tokens: list[Token]) -> bool:
        """Return whether the "dark" before `stems[index]` is a color, as in "a dark bill"."""
        following = self._tokens.get(stems[index : index + 1])
        if following is not None and following.role is Role.PART:
            return True
        ends_phrase = index == len(stems) or stems[index] == ","
        return ends_phrase and bool(tokens) and tokens[-1].role in (Role.VERB, Role.PART, Role.AND)

    def find_mentions(self, words: list[str]) -> Iterator[Mention]:
        """Yield the statements of one clause."""
        tokens = self.tokenize(words)
        for token in tokens:
            yield from (Mention("head", mark) for mark in token.term.head_marks)
        # Binding is quadratic in the token count, so a long clause is split.
        for start in range(0, len(tokens), _MAX_CLAUSE_TOKENS):
            for binding in find_bindings(tokens[start : start + _MAX_CLAUSE_TOKENS]):
                yield from _create_mentions(*binding)


def find_bindings(tokens: list[Token]) -> Iterator[Binding]:
    """Bind each quality to the parts after it, or else to those before it, or to the subject."""
    roles = "".join(token.role for token in tokens)
    unbound_roles = list(roles)
    for match in _QUALITIES_BEFORE_PARTS.finditer(roles):
        marks = tokens[slice(*match.span("marks"))] + tokens[slice(*match.span("trailing_mark"))]
        parts = tokens[slice(*match.span("parts"))]
        yield Binding(tokens[slice(*match.span("qualities"))], parts, marks)
        start, stop = match.span("qualities")
        unbound_roles[start:stop] = Role.OTHER * (stop - start)
    part_lists = list(_PART_LIST.finditer(roles))
    for match in _QUALITY_LIST.finditer("".join(unbound_roles)):
        start, stop = match.span()
        previous = next((found for found in reversed(part_lists) if found.end() <= start), None)
        parts = tokens[slice(*previous.span())] if previous else []
        following = tokens[stop : stop + 1]
        marks = [token for token in following if token.role is Role.MARK]
        # In "streaked with brown" and "tipped white", the color is that of the markings.
        if re.search(r"(Qw|Mw?o?)a?$", roles[:start]) and parts:
            marks = marks or [Token(Role.MARK, Term())]
        # In "bill grey with a black hook", the color belongs to a noun outside the lexicon.
        is_attributive = following and following[0].role is Role.OTHER
        if is_attributive and parts and re.search(r"[wao]x?$", roles[:start]):
            continue
        qualities = tokens[start:stop]
        # The color of "eats red berries" is not the subject's, but that of "a red songster" is.
        if is_attributive and not parts and not re.search(r"(^|(^|v)a[x,Q]*|v)$", roles[:start]):
            qualities = [token for token in qualities if token.role is not Role.COLOR]
        if qualities:
            yield Binding(qualities, parts, marks)


def _create_mentions(
    qualities: list[Token], parts: list[Token], marks: list[Token]
) -> list[Mention]:
    """Pair `qualities` with `parts`, or with the whole subject. With `marks`, colors are theirs."""
    part_names = list(dict.fromkeys(name for token in parts for name in token.term.parts))
    if not parts:
        part_names = [lexicon.WHOLE_BODY]
    mentions = []
    for token, next_token in zip(qualities, [*qualities[1:], None], strict=True):
        term = token.term
        if term.colors:
            # "Greyish brown" is a brown, but "metallic green" is both.
            is_modifier = next_token is not None and next_token.role is Role.COLOR
            is_modifier = is_modifier and term.colors[0] != "iridescent"
            # In "black-barred rufous back", the first color is that of the markings.
            is_marking = marks or (next_token and {*next_token.term.qualities} & {*lexicon.MARKS})
            kind = Kind.MARK_COLOR if is_marking else Kind.TINT if is_modifier else Kind.COLOR
            mentions += [Mention(name, color, kind) for name in part_names for color in term.colors]
        else:
            mentions += [
                Mention(name, quality) for name in part_names for quality in term.qualities
            ]
    patterns = [pattern for token in marks for pattern in token.term.marks if pattern]
    return mentions + [Mention(name, pattern) for name in part_names for pattern in patterns]
