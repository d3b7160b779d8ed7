/** @file The model's attributes, grouped and labeled for display. */

import { getSwatchColors } from "./colors.js";
import { capitalize, compareText, normalizeText, roundNumber } from "./text.js";

// With fewer groups than this, the model's own order is kept.
const MIN_GROUPS_TO_SORT = 13;

const formatName = (name) => name.replace(/^has_/, "").replaceAll("_", " ");

/** Build a group. `isScalar` means it is one boolean, number or fraction, not a set of traits. */
function createGroup(name, attributes) {
  const group = { name, label: capitalize(formatName(name)), isScalar: !attributes[0].value };
  const colors = getSwatchColors(attributes.map(({ value }) => formatName(value)));
  group.attributes = attributes.map((attribute, index) => {
    const valueLabel = formatName(attribute.value);
    const label = valueLabel ? `${group.label}: ${valueLabel}` : group.label;
    const normalizedLabel = normalizeText(label);
    return { ...attribute, group, valueLabel, label, normalizedLabel, color: colors[index] };
  });
  return group;
}

/** Holds `groups` in display order, and `attributes`, a map from name to attribute. */
export class Vocabulary {
  /** @param {object[]} attributes The attributes from `GET /attributes`. */
  constructor(attributes) {
    const attributesByGroup = Map.groupBy(attributes, (attribute) => attribute.group);
    this.groups = Array.from(attributesByGroup, ([name, members]) => createGroup(name, members));
    if (this.groups.length >= MIN_GROUPS_TO_SORT) {
      this.groups.sort((a, b) => compareText(a.label, b.label));
    }
    const labeledAttributes = this.groups.flatMap((group) => group.attributes);
    this.attributes = new Map(labeledAttributes.map((attribute) => [attribute.name, attribute]));
  }
}

/** Format the value of a scalar attribute as yes or no, a number with its unit, or a percentage. */
export function formatScalarValue({ kind, unit }, value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (kind === "numeric") return `${roundNumber(value)} ${unit ?? ""}`.trim();
  return `${roundNumber(100 * value, 3)}%`;
}
