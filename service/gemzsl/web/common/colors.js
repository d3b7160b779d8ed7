/** @file Swatch colors for attribute values that are color names. */

import { normalizeText } from "./text.js";

// Less saturated overrides of CSS colors, and names that CSS lacks. Other names use the CSS color.
const CUSTOM_COLORS = new Map([
  ["black", "#1a1a1a"],
  ["blue", "#3573d1"],
  ["bronze", "#a9742f"],
  ["brown", "#7a5230"],
  ["buff", "#e3c894"],
  ["chestnut", "#8b3f24"],
  ["cream", "#f7eed2"],
  ["green", "#36984a"],
  ["grey", "#92979c"],
  ["iridescent", "conic-gradient(#22c3a6, #3573d1, #a347d1, #e3b93a, #22c3a6)"],
  ["ochre", "#cc8a22"],
  ["olive", "#7b7f35"],
  ["orange", "#f08a24"],
  ["pink", "#f3a0bd"],
  ["purple", "#7f48b3"],
  ["red", "#d63031"],
  ["rufous", "#ad4a24"],
  ["rust", "#b2491a"],
  ["yellow", "#f6d32d"],
]);

function findColor(value) {
  const name = normalizeText(value).replaceAll(" ", "");
  const isCssColor = /^[a-z]+$/.test(name) && CSS.supports("color", name);
  return CUSTOM_COLORS.get(name) ?? (isCssColor ? name : null);
}

/** Return a CSS background or null for each value. All are null unless most values are colors. */
export function getSwatchColors(values) {
  const colors = values.map(findColor);
  return colors.filter(Boolean).length > values.length / 2 ? colors : colors.map(() => null);
}
