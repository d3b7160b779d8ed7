/** @file The panel of classes similar to the draft, and of groups that would distinguish it. */

import { catalog } from "../api/catalog.js";
import * as api from "../api/endpoints.js";
import { createSignalFactory, sleep } from "../common/async.js";
import { h, render } from "../common/dom.js";
import * as ui from "../components/elements.js";

const DEBOUNCE_MS = 250;
const EMPTY_DRAFT_HINT =
  "Pick a trait to find out. The more groups you describe the better, " +
  "but leave out those you are not sure of.";

function createSimilarClassRow(similarClass) {
  const { name, similarity } = similarClass;
  const label = h("span", { class: "name" }, name);
  const bar = ui.createBar(Math.max(similarity, 0), `Similarity ${similarity.toFixed(2)}`);
  return h("li", {}, h("div", {}, label, ui.createClassBadge(similarClass), bar));
}

/**
 * Create suggestions that update whenever `draft` changes.
 *
 * @param {DescriptionDraft} draft
 * @param {string | undefined} name The name of the class being edited, if it exists.
 * @param {Function} onGroupClick Called with the suggested group that the user clicks.
 * @returns {{panel: HTMLElement, statusLine: HTMLElement}} On narrow screens, `statusLine` also
 *   names the most similar class.
 */
export function createSuggestions(draft, name, onGroupClick) {
  const { groups } = catalog.vocabulary;
  const content = h("div", { class: "stack" });
  const heading = h("h3", {}, "It may be confused with");
  const panel = h(
    "section",
    { class: "suggestions", "aria-label": "Lookalikes" },
    heading,
    content,
  );
  const statusLine = h("span", { class: "muted editor-status", role: "status" });
  const renewSignal = createSignalFactory();

  function createGroupChip(groupName) {
    const group = groups.find((candidate) => candidate.name === groupName);
    return ui.createChip(group.label, () => onGroupClick(group));
  }

  function renderResponse({ confused_with: similarClasses, helpful_groups: groupNames }, progress) {
    const nearest = h("span", { class: "narrow-only" }, `. Most like ${similarClasses[0].name}`);
    render(statusLine, progress, nearest);
    render(content, [
      h("ul", { class: "ranking" }, similarClasses.map(createSimilarClassRow)),
      groupNames.length && h("h3", {}, "To set it apart, describe"),
      groupNames.length && h("div", { class: "row chips" }, groupNames.map(createGroupChip)),
    ]);
  }

  async function updateSuggestions() {
    const signal = renewSignal();
    const describedCount = draft.describedGroups.length;
    const textPrefix = draft.text.trim() ? "A text, and " : "";
    const progress = `${textPrefix}${describedCount} of ${groups.length} groups described`;
    render(statusLine, progress);
    panel.ariaBusy = draft.isEmpty ? null : "true";
    if (draft.isEmpty) return render(content, h("p", { class: "muted" }, EMPTY_DRAFT_HINT));
    await sleep(DEBOUNCE_MS);
    try {
      const response = await api.findSimilarClasses({ name, ...draft.toRequestFields() }, signal);
      renderResponse(response, progress);
    } catch (error) {
      if (signal.aborted) return;
      render(content, ui.createErrorMessage(error.message));
    }
    panel.ariaBusy = null;
  }

  draft.addEventListener("change", updateSuggestions);
  draft.addEventListener("textchange", updateSuggestions);
  updateSuggestions();
  return { panel, statusLine };
}
