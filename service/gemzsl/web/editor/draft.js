/** @file The editable state of a class description. */

import { catalog } from "../api/catalog.js";

// A value counts as a selected trait if its proportion exceeds this ratio of the group's maximum.
const SELECTED_TRAIT_RATIO = 0.6;

/**
 * A map from attribute name to true (a trait, or yes), false (no) or a number. A group given as
 * proportions keeps them until one of its traits is toggled.
 *
 * Dispatches `change`, whose `detail` is the changed group, or null if all values were replaced,
 * and `textchange`.
 */
export class DescriptionDraft extends EventTarget {
  #values;
  isDirty = false;

  constructor(values = {}, text = "") {
    super();
    this.text = text;
    this.#values = new Map(Object.entries(values));
  }

  getValue = (attribute) => this.#values.get(attribute.name);

  hasGroup = (group) => group.attributes.some(({ name }) => this.#values.has(name));

  hasProportions = ({ isScalar, attributes }) =>
    !isScalar && attributes.some((attribute) => typeof this.getValue(attribute) === "number");

  get describedGroups() {
    return catalog.vocabulary.groups.filter(this.hasGroup);
  }

  get isEmpty() {
    return !this.describedGroups.length && !this.text.trim();
  }

  setText(text) {
    this.text = text;
    this.isDirty = true;
    this.dispatchEvent(new Event("textchange"));
  }

  getSelectedTraits(group) {
    const getProportion = (attribute) => Number(this.getValue(attribute) ?? 0);
    const threshold = SELECTED_TRAIT_RATIO * Math.max(...group.attributes.map(getProportion));
    return group.attributes.filter((attribute) => getProportion(attribute) > threshold);
  }

  toggleTrait(attribute) {
    const traits = new Set(this.getSelectedTraits(attribute.group));
    if (!traits.delete(attribute)) traits.add(attribute);
    const entries = Array.from(traits, ({ name }) => [name, true]);
    this.setGroup(attribute.group, entries);
  }

  /** Replace all values of `group` with `entries`, an array of `[name, value]`. */
  setGroup(group, entries) {
    for (const { name } of group.attributes) this.#values.delete(name);
    for (const [name, value] of entries) this.#values.set(name, value);
    this.#emitChange(group);
  }

  replaceValues(values) {
    this.#values = new Map(Object.entries(values));
    this.#emitChange(null);
  }

  /** Return the description fields for `POST /classes`. Empty ones are undefined. */
  toRequestFields() {
    const getField = ([name, value]) =>
      value === true && !catalog.vocabulary.attributes.get(name).group.isScalar
        ? "traits"
        : "attributes";
    const { traits, attributes } = Object.groupBy(this.#values, getField);
    return {
      traits: traits?.map(([name]) => name),
      attributes: attributes && Object.fromEntries(attributes),
      text: this.text.trim() || undefined,
    };
  }

  #emitChange(group) {
    this.isDirty = true;
    this.dispatchEvent(new CustomEvent("change", { detail: group }));
  }
}
