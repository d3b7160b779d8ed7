/** @file The dialog for creating or editing a class list. */

import { catalog, refreshCatalog, resolveListMembers } from "../../api/catalog.js";
import * as api from "../../api/endpoints.js";
import { h } from "../../common/dom.js";
import { formatClassCount, normalizeText } from "../../common/text.js";
import { createClassBrowser } from "../../components/class-browser.js";
import { confirmAction, openDialog } from "../../components/dialog.js";
import { createClassBadge, createLinkButton, createNameInput } from "../../components/elements.js";
import { showToast } from "../../components/feedback.js";

/** Resolve to true if no list is named `name`, or if the user agrees to replace it. */
async function confirmListName(name) {
  const conflict = catalog.lists.find((other) => normalizeText(other) === normalizeText(name));
  if (!conflict) return true;
  return confirmAction(`Replace the list ${conflict}?`, "A list of this name exists.", "Replace");
}

/** Edit the list from a `GET /lists/{name}` response, or create one if there is no argument. */
export function openListEditor({ name, classes = [] } = {}) {
  const { existingNames, deletedNames } = resolveListMembers(classes);
  const members = new Set(existingNames);
  const nameInput = createNameInput({ autofocus: true });
  const textareaLabels = { "aria-label": "Names, one a line", placeholder: "One name a line" };
  const textarea = h("textarea", { rows: 5, ...textareaLabels });
  let hasSelectionChanged = false;

  function setMembership(classInfos, isMember) {
    for (const classInfo of classInfos) members[isMember ? "add" : "delete"](classInfo.name);
    hasSelectionChanged = true;
    browser.update();
  }

  function createRow(classInfo) {
    const checked = members.has(classInfo.name);
    const onchange = (event) => setMembership([classInfo], event.target.checked);
    return h("label", { class: "inline grow" }, [
      h("input", { type: "checkbox", checked, "data-key": classInfo.name, onchange }),
      h("span", { class: "grow" }, classInfo.name),
      createClassBadge(classInfo),
    ]);
  }

  async function saveList() {
    const listName = name ?? nameInput.value.trim();
    if (!name && !(await confirmListName(listName))) return false;
    const lines = textarea.value.split("\n").map((line) => line.trim());
    const list = await api.putList(listName, [...members, ...lines.filter(Boolean)]);
    await refreshCatalog({ force: true });
    showToast(`Saved the list ${list.name}, with ${formatClassCount(list.classes.length)}.`);
    return true;
  }

  const browser = createClassBrowser({
    createRow,
    createEmptyState: () => "No class is here.",
    extraFilters: { Ticked: (classInfo) => members.has(classInfo.name) },
  });
  const note = `Saving drops these deleted classes from the list: ${deletedNames.join(", ")}.`;
  openDialog({
    title: name ? `Edit the list ${name}` : "New list",
    size: "medium tall",
    body: [
      !name && h("label", { class: "field" }, "Name", nameInput),
      deletedNames.length && h("p", { class: "note" }, note),
      h("details", { class: "paste" }, h("summary", {}, "Paste names from a checklist"), textarea),
      browser.elements,
    ],
    actions: [
      createLinkButton("Tick all found", () => setMembership(browser.getMatches(), true)),
      createLinkButton("Untick all found", () => setMembership(browser.getMatches(), false)),
    ],
    submitLabel: "Save list",
    onSubmit: saveList,
    isDirty: () => hasSelectionChanged || textarea.value !== "",
  });
}
