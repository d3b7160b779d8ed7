/** @file The traits that count for and against one prediction. */

import { catalog } from "../../api/catalog.js";
import { h } from "../../common/dom.js";
import { capitalize } from "../../common/text.js";
import { formatScalarValue } from "../../common/vocabulary.js";
import * as ui from "../../components/elements.js";
import { heatmapState, toggleAttributeHeatmap } from "./heatmap.js";

const DIRECTIONS = ["for", "against"];
const COLLAPSED_TRAIT_COUNTS = { for: 5, against: 3 };
// Prevents division by zero when every weight is 0.
const EPSILON = 1e-9;

function createEvidenceRow(evidence, maxWeight) {
  const attribute = catalog.vocabulary.attributes.get(evidence.attribute);
  const value = evidence.value != null && `: ${formatScalarValue(attribute, evidence.value)}`;
  const content = [
    h("span", { class: "name" }, attribute.label, ui.createSwatch(attribute), value),
    ui.createBar(Math.abs(evidence.weight) / maxWeight),
  ];
  const isActive = JSON.parse(heatmapState.target).attribute === attribute.name;
  const props = { "aria-pressed": isActive, "data-key": attribute.name };
  const button = ui.createButton(content, () => toggleAttributeHeatmap(evidence), props);
  return h("li", {}, button);
}

/**
 * Create the section that explains a prediction. Unless `isExpanded`, it lists only the first
 * `COLLAPSED_TRAIT_COUNTS` traits. `onToggle` is called when the user expands or collapses it.
 */
export function createExplanation({ name, explanation }, { isExpanded, onToggle }) {
  const allEvidence = DIRECTIONS.flatMap((direction) => explanation[direction]);
  const maxWeight = Math.max(EPSILON, ...allEvidence.map(({ weight }) => Math.abs(weight)));
  const isCollapsible = (direction) =>
    explanation[direction].length > COLLAPSED_TRAIT_COUNTS[direction];

  function createEvidenceList(direction) {
    const limit = isExpanded ? Infinity : COLLAPSED_TRAIT_COUNTS[direction];
    const rows = explanation[direction]
      .slice(0, limit)
      .map((item) => createEvidenceRow(item, maxWeight));
    const title = capitalize(direction);
    const list = h("ul", { class: `evidence ${direction}`, "aria-label": title }, rows);
    return rows.length && [h("h4", {}, title), list];
  }

  const toggleLabel = isExpanded ? "Show fewer traits" : "Show all traits";
  return h("section", { class: "explanation" }, [
    h("h3", {}, `Why ${name}?`),
    h("p", { class: "muted" }, "Choose a trait to see where it was found."),
    DIRECTIONS.map(createEvidenceList),
    DIRECTIONS.some(isCollapsible) &&
      ui.createLinkButton(toggleLabel, onToggle, { "data-key": "all" }),
  ]);
}
