/** @file The editor row of one attribute group: trait chips, yes/no chips or a number input. */

import { h, render } from "../common/dom.js";
import { roundNumber } from "../common/text.js";
import { formatScalarValue } from "../common/vocabulary.js";
import { createChip, createSwatch } from "../components/elements.js";

/** Return the text and swatches that summarize the values of `group` in `draft`. */
export function createGroupSummary(draft, group) {
  const [attribute] = group.attributes;
  if (group.isScalar) return formatScalarValue(attribute, draft.getValue(attribute));
  const labels = draft
    .getSelectedTraits(group)
    .map((trait) => h("span", { class: "value" }, createSwatch(trait), trait.valueLabel));
  return labels.length ? labels : draft.hasGroup(group) && "none";
}

/**
 * Create the row for `group`.
 *
 * @returns {{element: HTMLElement, update: Function, filterTraits?: Function}} `update` re-reads
 *   `draft`. `filterTraits(matches)` shows only those traits, or all if `matches` is null.
 */
export const createGroupRow = (draft, group) =>
  group.isScalar ? createScalarRow(draft, group) : createTraitRow(draft, group);

function createTraitRow(draft, group) {
  const selection = h("span", { class: "selection" });
  const noteText = "These are measured proportions. Picking a trait replaces them in this group.";
  const note = h("p", { class: "muted" }, noteText);
  const chips = new Map(
    group.attributes.map((trait) => [trait, createChip([], () => draft.toggleTrait(trait))]),
  );
  const element = h("details", { class: "group", "aria-label": group.label }, [
    h("summary", {}, h("span", { class: "label" }, group.label), selection),
    h("div", { class: "row chips" }, [...chips.values()]),
    note,
  ]);
  return {
    element,
    update() {
      const selectedTraits = draft.getSelectedTraits(group);
      const hasProportions = draft.hasProportions(group);
      for (const [trait, chip] of chips) {
        const percent = hasProportions && Math.round(100 * (draft.getValue(trait) ?? 0));
        chip.ariaPressed = selectedTraits.includes(trait);
        render(
          chip,
          createSwatch(trait),
          trait.valueLabel,
          percent && h("small", {}, `${percent}%`),
        );
      }
      note.hidden = !hasProportions;
      render(selection, createGroupSummary(draft, group));
    },
    filterTraits(matches) {
      for (const [trait, chip] of chips) chip.hidden = matches !== null && !matches.includes(trait);
      element.open = matches !== null;
    },
  };
}

function createScalarRow(draft, group) {
  const [attribute] = group.attributes;
  const onChange = (value) =>
    draft.setGroup(group, value === undefined ? [] : [[attribute.name, value]]);
  const { controls, showValue } =
    attribute.kind === "binary"
      ? createBooleanInput(onChange)
      : createNumberInput(attribute, onChange);
  const element = h("div", { class: "group scalar", role: "group", "aria-label": group.label }, [
    h("span", { class: "label" }, group.label),
    h("span", { class: "row" }, controls),
  ]);
  return { element, update: () => showValue(draft.getValue(attribute)) };
}

function createBooleanInput(onChange) {
  const chips = new Map([
    [true, createChip("Yes", () => onChange(true))],
    [false, createChip("No", () => onChange(false))],
    [undefined, createChip("Unknown", () => onChange(undefined), { class: "chip neutral" })],
  ]);
  const proportion = h("small", { class: "muted" });
  return {
    controls: [proportion, ...chips.values()],
    showValue(value) {
      for (const [chipValue, chip] of chips) chip.ariaPressed = chipValue === value;
      proportion.textContent = typeof value === "number" ? `${Math.round(100 * value)}% yes` : "";
    },
  };
}

/** Create the input for a numeric attribute, or for a fraction, which is entered in percent. */
function createNumberInput({ label, kind, unit, low, high }, onChange) {
  const isFraction = kind !== "numeric";
  const scale = isFraction ? 100 : 1;
  const props = { type: "number", step: "any", "aria-label": label, placeholder: "Unknown" };
  const input = h("input", { ...props, ...(isFraction && { min: 0, max: 100 }) });
  input.oninput = () =>
    onChange(input.value !== "" && input.validity.valid ? input.valueAsNumber / scale : undefined);
  const rangeHint = low == null ? "" : `seen classes: ${roundNumber(low)} to ${roundNumber(high)}`;
  const unitLabel = h("span", { class: "unit" }, isFraction ? "%" : unit);
  return {
    controls: [h("small", { class: "muted" }, rangeHint), input, unitLabel],
    showValue(value) {
      if (input === document.activeElement) return;
      input.value = value === undefined ? "" : roundNumber(scale * value);
    },
  };
}
