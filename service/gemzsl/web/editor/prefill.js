/** @file Controls that prefill a draft from an image or from an existing class. */

import { catalog } from "../api/catalog.js";
import * as api from "../api/endpoints.js";
import { h, render } from "../common/dom.js";
import { chooseFiles, IMAGE_TYPES } from "../common/files.js";
import { createMatcher } from "../common/text.js";
import { confirmAction } from "../components/dialog.js";
import * as ui from "../components/elements.js";
import { createActionHandler } from "../components/feedback.js";

const MAX_CLASS_CHIPS = 6;
const IMAGE_PREFILL_NOTE =
  "These are the traits that the model sees. " +
  "Correct the wrong ones, and drop those you cannot check.";

const confirmReplace = () =>
  confirmAction("Replace your traits?", "The traits picked so far will be dropped.", "Replace");

/** Return the prefill elements. Without `image`, the image button opens a file chooser. */
export function createPrefillControls(draft, image) {
  const status = h("div", { role: "status" });
  let hasUserValues = draft.describedGroups.length > 0;
  draft.addEventListener("change", (event) => (hasUserValues = event.detail !== null));

  async function prefillDraft(values, note) {
    if (hasUserValues && !(await confirmReplace())) return;
    draft.replaceValues(values);
    render(status, h("p", { class: "note" }, note));
  }

  async function prefillFromImage() {
    const [file] = image ? [image.file] : await chooseFiles({ accept: IMAGE_TYPES });
    if (!file) return;
    await prefillDraft(await api.describeImage(file, image?.pixelBox), IMAGE_PREFILL_NOTE);
  }

  async function prefillFromClass(name) {
    const note = `These are the traits of ${name}. Change those in which your class differs.`;
    await prefillDraft(await api.describeClass(name), note);
    setSearchVisible(false);
    classButton.focus();
  }

  function createClassChip(classInfo) {
    const handleClick = createActionHandler(() => prefillFromClass(classInfo.name), status);
    return ui.createChip([classInfo.name, ui.createClassBadge(classInfo)], handleClick);
  }

  /** List the classes that match the query or, if it is empty, the predictions for `image`. */
  function renderClassChips() {
    const matchesQuery = createMatcher(searchInput.value);
    const matches =
      (!searchInput.value && image?.result?.predictions) ||
      catalog.classes.filter((info) => info.active && matchesQuery(info.normalizedName));
    const emptyState =
      !matches.length && h("span", { class: "muted" }, "No class has these words.");
    render(classChips, matches.slice(0, MAX_CLASS_CHIPS).map(createClassChip), emptyState);
  }

  function setSearchVisible(isVisible) {
    searchPanel.hidden = !isVisible;
    classButton.ariaExpanded = isVisible;
    if (!isVisible) return;
    renderClassChips();
    searchInput.focus();
  }

  const searchInput = ui.createSearchInput("Search for a similar class", renderClassChips);
  const classChips = h("div", { class: "row chips" });
  const searchPanel = h("div", { class: "class-search", hidden: true }, searchInput, classChips);
  const classButton = ui.createButton(
    [ui.createIcon("copy"), "Start from a similar class"],
    () => setSearchVisible(searchPanel.hidden),
    { "aria-expanded": false },
  );
  const imageButton = ui.createButton(
    [ui.createIcon("image"), image ? "Start from this photo" : "Start from a photo"],
    createActionHandler(prefillFromImage, status),
  );
  return [h("div", { class: "row prefill" }, imageButton, classButton), searchPanel, status];
}
