/** @file The searchable list of attribute groups in the class editor. */

import { catalog } from "../api/catalog.js";
import { h } from "../common/dom.js";
import { createMatcher } from "../common/text.js";
import { createSearchInput } from "../components/elements.js";
import { createGroupRow } from "./group-row.js";

/** Return the picker's `elements`, and `focusGroup(group)`, which expands and focuses a row. */
export function createTraitPicker(draft) {
  const { groups } = catalog.vocabulary;
  const rows = new Map(groups.map((group) => [group, createGroupRow(draft, group)]));
  const rowElements = Array.from(rows.values(), (row) => row.element);
  const emptyState = h("p", { class: "empty", hidden: true }, "No trait has these words.");
  const searchInput = createSearchInput("Search traits", applySearch);

  function applySearch() {
    const matchesQuery = createMatcher(searchInput.value);
    for (const [group, row] of rows) {
      const matches = group.attributes.filter((trait) => matchesQuery(trait.normalizedLabel));
      row.element.hidden = !matches.length;
      row.filterTraits?.(searchInput.value.trim() ? matches : null);
    }
    emptyState.hidden = rowElements.some((element) => !element.hidden);
  }

  function focusGroup(group) {
    const { element } = rows.get(group);
    searchInput.value = "";
    applySearch();
    element.open = true;
    element.scrollIntoView({ block: "center" });
    element.querySelector("button, input").focus({ preventScroll: true });
  }

  const updateRows = (changedGroups) => changedGroups.forEach((group) => rows.get(group).update());
  draft.addEventListener("change", ({ detail: group }) => updateRows(group ? [group] : groups));
  updateRows(groups);
  rowElements[0].open = !draft.describedGroups.length;
  const groupList = h("div", { class: "groups" }, rowElements, emptyState);
  return { elements: [searchInput, groupList], focusGroup };
}
