/** @file Text formatting, sorting and search. */

export const formatNumber = (number) => number.toLocaleString("en");

export const formatCount = (count, singular, plural = `${singular}s`) =>
  `${formatNumber(count)} ${count === 1 ? singular : plural}`;

export const formatClassCount = (count) => formatCount(count, "class", "classes");

/** Format a probability as a percentage that is never rounded to 0% or 100%. */
export function formatProbability(probability) {
  if (probability > 0.99) return ">99%";
  return probability < 0.01 ? "<1%" : `${Math.round(probability * 100)}%`;
}

/** Round `number` to `digitCount` significant digits. */
export const roundNumber = (number, digitCount = 6) => Number(number.toPrecision(digitCount));

export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Comparator for natural sort order: "2" sorts before "10". */
export const compareText = new Intl.Collator("en", { numeric: true }).compare;

/** Normalize case, accents, separators and the spellings of "color" and "grey" for comparison. */
export const normalizeText = (text) =>
  text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f]/g, "")
    .replace(/[\s_:-]+/g, " ")
    .replaceAll("colour", "color")
    .replaceAll("gray", "grey")
    .trim();

/** Return a predicate that tests whether a normalized text contains every token of `query`. */
export function createMatcher(query) {
  const tokens = normalizeText(query).split(" ");
  return (normalizedText) => tokens.every((token) => normalizedText.includes(token));
}
