/** @file A searchable, filterable, paginated class list. Only the current page is in the DOM. */

import { catalog } from "../api/catalog.js";
import { h, render } from "../common/dom.js";
import { createMatcher, formatNumber } from "../common/text.js";
import { createButton, createChip, createSearchInput } from "./elements.js";

const PAGE_SIZE = 50;
const DEFAULT_FILTERS = { All: () => true, Unseen: ({ seen }) => !seen, Seen: ({ seen }) => seen };

/**
 * Create a class browser.
 *
 * @param {object} options
 * @param {Function} options.createRow Returns the content of a class's row.
 * @param {Function} options.createEmptyState Returns the content to show when no class passes the
 *   filter and there is no search query.
 * @param {Function} [options.createBulkAction] Returns a control for the matching classes. Called
 *   only while a search or a filter is active.
 * @param {Object<string, Function>} [options.extraFilters] Additional predicates, by label.
 * @returns {{elements: HTMLElement[], update: Function, getMatches: Function}} `getMatches`
 *   returns the matching classes of all pages.
 */
export function createClassBrowser({
  createRow,
  createEmptyState,
  createBulkAction,
  extraFilters,
}) {
  const filters = { ...DEFAULT_FILTERS, ...extraFilters };
  let activeFilter = "All";
  let pageIndex = 0;
  const searchInput = createSearchInput("Search classes", () => goToPage(0));
  const filterChips = h("div", { class: "row chips", role: "group", "aria-label": "Show" });
  const searchBar = h("div", { class: "row search-bar" }, searchInput, filterChips);
  const bulkActions = h("div", { class: "row bulk-actions" });
  const rowList = h("ul", { class: "rows" });
  const pager = h("div", { class: "row pager" });

  function getMatches(filter = activeFilter) {
    const matchesQuery = createMatcher(searchInput.value);
    return catalog.classes.filter(
      (info) => filters[filter](info) && matchesQuery(info.normalizedName),
    );
  }

  function goToPage(index, filter = activeFilter) {
    [pageIndex, activeFilter] = [index, filter];
    update();
    if (pager.contains(document.activeElement)) searchInput.scrollIntoView({ block: "center" });
  }

  function createFilterChip(label) {
    const content = [label, h("small", {}, formatNumber(getMatches(label).length))];
    const props = { "aria-pressed": label === activeFilter, "data-key": label };
    return createChip(content, () => goToPage(0, label), props);
  }

  function createPageButton(label, offset, isEnabled) {
    const props = { class: "small", "aria-disabled": !isEnabled, "data-key": label };
    return createButton(label, () => goToPage(pageIndex + offset), props);
  }

  function update() {
    const matches = getMatches();
    const hasQuery = searchInput.value.trim() !== "";
    const lastPageIndex = Math.max(Math.ceil(matches.length / PAGE_SIZE) - 1, 0);
    pageIndex = Math.max(0, Math.min(pageIndex, lastPageIndex));
    const start = pageIndex * PAGE_SIZE;
    const rows = matches
      .slice(start, start + PAGE_SIZE)
      .map((info) => h("li", {}, createRow(info)));
    const [first, last, total] = [start + 1, start + rows.length, matches.length].map(formatNumber);
    const pagerContent = lastPageIndex > 0 && [
      h("span", { class: "muted grow", role: "status" }, `${first} to ${last} of ${total}`),
      createPageButton("Previous", -1, pageIndex > 0),
      createPageButton("Next", 1, pageIndex < lastPageIndex),
    ];
    const emptyState = hasQuery ? "No class has these words." : createEmptyState();
    render(filterChips, Object.keys(filters).map(createFilterChip));
    render(bulkActions, (hasQuery || activeFilter !== "All") && createBulkAction?.(matches));
    render(rowList, rows.length ? rows : h("li", { class: "empty" }, emptyState));
    render(pager, pagerContent);
  }

  update();
  return { elements: [searchBar, bulkActions, rowList, pager], update, getMatches };
}
